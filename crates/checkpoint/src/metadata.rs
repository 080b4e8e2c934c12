//! What a checkpoint says about itself.

use std::collections::BTreeMap;

/// Values by their keys.
pub type Metadata = BTreeMap<String, Value>;

/// A value in a file's header or in a model's config. In the header of a safetensors file, each is text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Value>),
    Map(Metadata),
}

impl Value {
    /// The text, if it is one.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The integer, if it is one of 0 or more.
    pub fn as_u64(&self) -> Option<u64> {
        if let Self::Integer(number) = *self { number.try_into().ok() } else { None }
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

pub fn from_json(object: &serde_json::Map<String, serde_json::Value>) -> Metadata {
    fn convert(value: &serde_json::Value) -> Value {
        use serde_json::Value::*;
        match value {
            Null => Value::Null,
            Bool(truth) => Value::Bool(*truth),
            Number(number) => number
                .as_i128()
                .map(Value::Integer)
                .or(number.as_f64().map(Value::Float))
                .unwrap_or(Value::Null),
            String(text) => Value::Text(text.clone()),
            Array(items) => Value::List(items.iter().map(convert).collect()),
            Object(object) => Value::Map(from_json(object)),
        }
    }
    object.iter().map(|(key, value)| (key.clone(), convert(value))).collect()
}
