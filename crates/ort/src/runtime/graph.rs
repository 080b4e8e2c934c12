//! The nodes of a graph and the values between them.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use narrowcast::DType;
use narrowcast_foreign::memory;
use ort_sys::{OrtGraph, OrtNode, OrtStatusPtr, OrtTensorTypeAndShapeInfo, OrtValueInfo};

use super::Api;
use crate::{Result, layouts};

#[derive(Clone, Copy)]
pub struct Node<'a>(Api, &'a OrtNode);

#[derive(Clone, Copy)]
pub struct Value<'a>(Api, &'a OrtValueInfo);

type Count<Owner> = unsafe extern "system" fn(*const Owner, *mut usize) -> OrtStatusPtr;
type Fill<Owner, T> = unsafe extern "system" fn(*const Owner, *mut *const T, usize) -> OrtStatusPtr;
type Text = unsafe extern "system" fn(*const OrtNode, *mut *const c_char) -> OrtStatusPtr;

/// One of the lists of `owner`, whose items last as long as it does.
fn list<Owner, T>(
    api: Api,
    owner: &Owner,
    count: Count<Owner>,
    fill: Fill<Owner, T>,
) -> Result<Vec<Option<&T>>> {
    let mut len = 0;
    // SAFETY: the buffer has the length that the first call gave, and the second puts null or an item in each place.
    unsafe {
        api.check(count(owner, &mut len))?;
        let mut items = memory::defaults(len)?;
        api.check(fill(owner, items.as_mut_ptr(), len))?;
        Ok(memory::collect(items.into_iter().map(|item| item.as_ref()))?)
    }
}

impl<'a> Node<'a> {
    /// # Safety
    /// The graph is this runtime's, and lasts for `'a`.
    pub(super) unsafe fn all_in(api: Api, graph: *const OrtGraph) -> Result<Vec<Self>> {
        // SAFETY: as the caller promises.
        let nodes = list(api, unsafe { &*graph }, api.ort.Graph_GetNumNodes, api.ort.Graph_GetNodes)?;
        Ok(memory::collect(nodes.into_iter().flatten().map(|node| Self(api, node)))?)
    }

    pub(super) fn as_ptr(self) -> *const OrtNode {
        self.1
    }

    /// Empty if it is not UTF-8, which none of ONNX's is.
    pub fn operator(self) -> Result<&'a str> {
        Ok(self.text(self.0.ort.Node_GetOperatorType)?.to_str().unwrap_or_default())
    }

    pub fn name(self) -> Result<&'a CStr> {
        self.text(self.0.ort.Node_GetName)
    }

    /// An optional one that is left out keeps its place.
    pub fn inputs(self) -> Result<Vec<Option<Value<'a>>>> {
        self.values(self.0.ort.Node_GetNumInputs, self.0.ort.Node_GetInputs)
    }

    pub fn outputs(self) -> Result<Vec<Option<Value<'a>>>> {
        self.values(self.0.ort.Node_GetNumOutputs, self.0.ort.Node_GetOutputs)
    }

    fn values(
        self,
        count: Count<OrtNode>,
        fill: Fill<OrtNode, OrtValueInfo>,
    ) -> Result<Vec<Option<Value<'a>>>> {
        let values = list(self.0, self.1, count, fill)?;
        Ok(memory::collect(values.into_iter().map(|value| Some(Value(self.0, value?))))?)
    }

    fn text(self, read: Text) -> Result<&'a CStr> {
        let mut text = null();
        // SAFETY: the node owns the string.
        unsafe { self.0.check(read(self.1, &mut text)).map(|()| CStr::from_ptr(text)) }
    }
}

impl<'a> Value<'a> {
    /// Nothing unless it is a tensor of a type that narrowcast has.
    pub fn dtype(self) -> Result<Option<DType>> {
        let (api, mut number) = (self.0, 0i32);
        if let Some(tensor) = self.tensor_info()? {
            // SAFETY: both pointers are valid. The type is read as a number, as a runtime may have new ones.
            unsafe { api.check((api.ort.GetTensorElementType)(tensor, (&raw mut number).cast())) }?;
        }
        Ok(layouts::dtype(number))
    }

    /// The length of each axis, which is negative if the graph does not fix it. It is empty if the rank is not known.
    pub fn shape(self) -> Result<Vec<i64>> {
        let (api, mut rank) = (self.0, 0);
        let Some(tensor) = self.tensor_info()? else { return Ok(Vec::new()) };
        // SAFETY: the buffer has the length that the first call gave.
        unsafe {
            api.check((api.ort.GetDimensionsCount)(tensor, &mut rank))?;
            let mut shape = memory::defaults(rank)?;
            api.check((api.ort.GetDimensions)(tensor, shape.as_mut_ptr(), rank))?;
            Ok(shape)
        }
    }

    fn tensor_info(self) -> Result<Option<&'a OrtTensorTypeAndShapeInfo>> {
        let (Self(api, value), mut info, mut tensor) = (self, null(), null());
        // SAFETY: the value owns both descriptions.
        unsafe {
            api.check((api.ort.GetValueInfoTypeInfo)(value, &mut info))?;
            if !info.is_null() {
                api.check((api.ort.CastTypeInfoToTensorInfo)(info, &mut tensor))?;
            }
            Ok(tensor.as_ref())
        }
    }

    pub fn producer(self) -> Result<Option<Node<'a>>> {
        let (Self(api, value), mut node) = (self, null());
        // SAFETY: the answer is null or a node of the same graph. The index is optional.
        unsafe {
            api.check((api.ort.ValueInfo_GetValueProducer)(value, &mut node, null_mut()))?;
            Ok(node.as_ref().map(|node| Node(api, node)))
        }
    }

    pub fn consumers(self) -> Result<Vec<Node<'a>>> {
        let (Self(api, value), mut len) = (self, 0);
        // SAFETY: both buffers have the length that the first call gave, and the nodes are of the same graph.
        unsafe {
            api.check((api.ort.ValueInfo_GetValueNumConsumers)(value, &mut len))?;
            let (mut nodes, mut places) = (memory::defaults(len)?, memory::defaults(len)?);
            api.check((api.ort.ValueInfo_GetValueConsumers)(
                value,
                nodes.as_mut_ptr(),
                places.as_mut_ptr(),
                len,
            ))?;
            Ok(memory::collect(nodes.into_iter().filter_map(|node| Some(Node(api, node.as_ref()?))))?)
        }
    }
}
