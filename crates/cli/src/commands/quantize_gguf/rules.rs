//! Where a recipe departs from its main format. The choices are llama.cpp's, and the first rule that holds counts.

use narrowcast::GgufFormat::{self, *};
use narrowcast_checkpoint::container::gguf::Notes;

use self::Condition::*;
use self::Role::*;
use super::Recipe;

/// What a matrix does in the model, as its name shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The output head, or a table of tokens that is tied to it.
    Head,
    Tokens,
    /// The projection to attention's values, alone or fused with others.
    Values,
    Keys,
    AttentionOutput,
    Down,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        match name {
            "output.weight" => Head,
            "token_embd.weight" | "per_layer_token_embd.weight" => Tokens,
            _ if has(&["attn_v.weight", "attn_qkv.weight", "attn_qkv_gate.weight", "attn_kv_b.weight"]) => {
                Values
            }
            _ if has(&["attn_k.weight"]) => Keys,
            _ if has(&["attn_output.weight"]) => AttentionOutput,
            _ if has(&["ffn_down"]) => Down,
            _ => Other,
        }
    }
}

/// What the rules ask of the model.
pub struct Facts {
    pub architecture: String,
    pub layers: u64,
    pub experts: u64,
    /// The heads of queries for each of keys and values.
    sharing: u64,
    is_70b: bool,
    has_importance: bool,
}

impl Facts {
    pub fn new(notes: &Notes, has_importance: bool) -> Self {
        let architecture = notes.text("general.architecture").unwrap_or_default();
        let number = |key| notes.number(&format!("{architecture}.{key}"));
        let [layers, experts, heads] =
            ["block_count", "expert_count", "attention.head_count"].map(|key| number(key).unwrap_or(0));
        let shared_heads = number("attention.head_count_kv").unwrap_or(heads);
        let is_70b = match &*architecture {
            "llama" | "llama-embed" => layers == 80 && heads != shared_heads,
            "qwen2" | "deci" | "olmo" => layers == 80,
            "jais2" => layers == 68,
            _ => false,
        };
        let sharing = heads.checked_div(shared_heads).unwrap_or(0);
        Self { architecture, layers, experts, sharing, is_70b, has_importance }
    }
}

/// What they ask of a matrix.
pub struct Matrix<'a> {
    pub name: &'a str,
    pub role: Role,
    pub columns: usize,
    /// Its place among those of its role, and their number.
    pub place: [u64; 2],
}

#[derive(Clone, Copy)]
enum Condition {
    Is(Role),
    /// Its name has one of these parts.
    Named(&'static [&'static str]),
    Architecture(&'static str),
    NotFalcon,
    EightExperts,
    NotEightExperts,
    /// Four or more heads share their values, so that more bits for those cost little.
    SharedValues,
    /// Likewise eight, in a model of 70 billion weights.
    Large,
    Importance(bool),
    AmongFirst(u64),
    /// Among the first of so many equal parts.
    InFirstPart(u64),
    /// In the first or the last eighth, or every third between them.
    Favoured,
    /// Its rows are not whole blocks of the main format.
    Ragged,
}

/// The recipes for which it holds, or none for all; the conditions; and the format.
type Rule = (&'static str, &'static [Condition], GgufFormat);

const FALCON: Condition = Architecture("falcon");

const RULES: &[Rule] = &[
    ("", &[Architecture("glm5-next"), Named(&["attn_q_a", "attn_q_b", "nextn.eh_proj"])], Q8_0),
    ("MXFP4_MOE", &[Named(&["_exps.", "_chexps."])], MXFP4),
    ("MXFP4_MOE Q8_0", &[], Q8_0),
    ("", &[Architecture("muse-spark"), Named(&["ffn_latent", "attn_gate.weight"])], Q8_0),
    //
    ("", &[Is(Head), FALCON], Q8_0),
    ("", &[Is(Head), Ragged], Q8_0),
    ("", &[Is(Head)], Q6_K),
    ("TQ1_0 TQ2_0 Q2_0", &[Is(Tokens)], Q4_K),
    //
    ("", &[Is(Keys), EightExperts], Q8_0),
    ("", &[Is(Values), EightExperts], Q8_0),
    ("Q4_K_M Q5_K_M", &[Is(Values), Favoured], Q6_K),
    ("Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M", &[Is(Values), Large], Q5_K),
    ("Q2_K_S", &[Is(Values), Large, SharedValues], Q5_K),
    ("Q2_K Q2_K_S", &[Is(Values), SharedValues], Q4_K),
    ("Q2_K", &[Is(Values)], Q3_K),
    ("Q3_K_M", &[Is(Values), AmongFirst(2)], Q5_K),
    ("Q3_K_M", &[Is(Values)], Q4_K),
    ("Q3_K_L", &[Is(Values)], Q5_K),
    ("IQ4_NL IQ4_XS", &[Is(Values), SharedValues], Q5_K),
    ("Q4_K_S", &[Is(Values), AmongFirst(4)], Q5_K),
    //
    ("Q2_K", &[Is(Down)], Q3_K),
    ("Q2_K_S", &[Is(Down), InFirstPart(8)], Q4_K),
    ("Q3_K_M", &[Is(Down), InFirstPart(16)], Q5_K),
    ("Q3_K_M", &[Is(Down), NotFalcon], Q4_K),
    ("Q3_K_M", &[Is(Down), Favoured], Q4_K),
    ("Q3_K_L", &[Is(Down), FALCON], Q4_K),
    ("Q3_K_L", &[Is(Down)], Q5_K),
    ("Q4_K_M", &[Is(Down), InFirstPart(16)], Q6_K),
    ("Q4_K_M", &[Is(Down), FALCON, Favoured], Q5_K),
    ("Q4_K_M Q5_K_M", &[Is(Down), Favoured], Q6_K),
    ("Q4_K_S", &[Is(Down), NotFalcon, InFirstPart(8)], Q5_K),
    ("IQ4_NL IQ4_XS", &[Is(Down), InFirstPart(8), Importance(false)], Q5_K),
    ("Q4_0", &[Is(Down), InFirstPart(8), Importance(true)], Q4_1),
    ("Q5_0", &[Is(Down), InFirstPart(8), Importance(true)], Q5_1),
    //
    ("Q3_K_L", &[Is(AttentionOutput), FALCON], Q4_K),
    ("Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M IQ4_NL IQ4_XS", &[Is(AttentionOutput), NotFalcon, EightExperts], Q5_K),
    ("Q2_K", &[Is(AttentionOutput), NotFalcon], Q3_K),
    ("Q3_K_M", &[Is(AttentionOutput), NotFalcon], Q4_K),
    ("Q3_K_L", &[Is(AttentionOutput), NotEightExperts], Q5_K),
];

/// The format that a rule gives the matrix, if any does.
pub fn departure(recipe: &Recipe, facts: &Facts, matrix: &Matrix<'_>) -> Option<GgufFormat> {
    let [index, count] = matrix.place;
    let holds = |condition: &Condition| match *condition {
        Is(role) => matrix.role == role,
        Named(parts) => parts.iter().any(|part| matrix.name.contains(part)),
        Architecture(name) => facts.architecture == name,
        NotFalcon => facts.architecture != "falcon",
        EightExperts => facts.experts == 8,
        NotEightExperts => facts.experts != 8,
        SharedValues => facts.sharing >= 4,
        Large => facts.is_70b,
        Importance(is_given) => facts.has_importance == is_given,
        AmongFirst(first) => index < first,
        InFirstPart(parts) => index < count / parts,
        Favoured => index < count / 8 || index >= count - count.div_ceil(8) || (index - count / 8) % 3 == 2,
        Ragged => !matrix.columns.is_multiple_of(recipe.format.unit().0),
    };
    let applies = |(recipes, conditions, _): &&Rule| {
        (recipes.is_empty() || recipes.split(' ').any(|name| name == recipe.name))
            && conditions.iter().all(holds)
    };
    RULES.iter().find(applies).filter(|_| recipe.format.blocks().is_some()).map(|rule| rule.2)
}
