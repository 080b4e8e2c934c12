//! The registry of operators, and the kernel that the runtime makes from it for each node.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::thread::available_parallelism;

use narrowcast::Context;
use narrowcast_foreign::memory;
use narrowcast_onnx::{LAST_OPSET, Operator};
use ort_sys::{OrtKernelContext, OrtKernelInfo, OrtStatusPtr};

use super::attributes::Attributes;
use super::call::Call;
use super::threads::SessionThreads;
use super::{Api, NAME};
use crate::Result;
use crate::layouts::{API_VERSION, Opaque, OrtKernelImpl};
use crate::operators::{self, NAMES};

/// An object of the runtime's that we must release.
struct Owned(*mut Opaque, unsafe extern "system" fn(*mut Opaque));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this object, and takes null too.
        unsafe { (self.1)(self.0) }
    }
}

/// What the runtime passes back when it makes a kernel.
struct Entry {
    api: Api,
    name: &'static CStr,
    context: Context,
    cores: usize,
}

pub struct Registry {
    registry: Owned,
    /// The registry points into this, which never grows.
    entries: Vec<Entry>,
}

impl Registry {
    pub fn new(api: Api) -> Result<Self> {
        let (plugin, context) = (api.plugin, Context::new()?);
        let cores = available_parallelism().map_or(1, usize::from);
        let entries = NAMES.iter().map(|name| Entry { api, name, context: context.clone(), cores }).collect();
        let mut this = Self { registry: Owned(null_mut(), plugin.ReleaseKernelRegistry), entries };
        // SAFETY: each object is made before it is used. The runtime copies the strings and the definitions.
        unsafe {
            api.check((plugin.CreateKernelRegistry)(&mut this.registry.0))?;
            for entry in &this.entries {
                let mut builder = Owned(null_mut(), plugin.ReleaseKernelDefBuilder);
                let mut definition = Owned(null_mut(), plugin.ReleaseKernelDef);
                // Nodes of a later opset are left to the runtime.
                // With no constraints, it fits every type. `choice` looks at those.
                api.check((plugin.CreateKernelDefBuilder)(&mut builder.0))?;
                api.check((plugin.KernelDefBuilder_SetOperatorType)(builder.0, entry.name.as_ptr()))?;
                api.check((plugin.KernelDefBuilder_SetDomain)(builder.0, c"".as_ptr()))?;
                api.check((plugin.KernelDefBuilder_SetSinceVersion)(builder.0, 1, LAST_OPSET))?;
                api.check((plugin.KernelDefBuilder_SetExecutionProvider)(builder.0, NAME.as_ptr()))?;
                api.check((plugin.KernelDefBuilder_Build)(builder.0, &mut definition.0))?;
                let entry = std::ptr::from_ref(entry).cast_mut().cast();
                api.check((plugin.KernelRegistry_AddKernel)(this.registry.0, definition.0, create, entry))?;
            }
        }
        Ok(this)
    }

    pub fn as_ptr(&self) -> *const Opaque {
        self.registry.0
    }
}

/// Starts with the runtime's structure, so that a pointer to either is one to both.
#[repr(C)]
struct Kernel {
    callbacks: OrtKernelImpl,
    api: Api,
    context: Context,
    cores: usize,
    operator: Operator,
}

unsafe extern "system" fn create(
    entry: *mut c_void,
    info: *const OrtKernelInfo,
    out: *mut *mut OrtKernelImpl,
) -> OrtStatusPtr {
    // SAFETY: the registry passes back our entry, with a node's information that lasts through this call.
    let (&Entry { api, name, ref context, cores }, info) = unsafe { (&*entry.cast::<Entry>(), &*info) };
    api.guard(|| {
        let callbacks = OrtKernelImpl {
            ort_version_supported: API_VERSION,
            flags: 0,
            Compute: compute,
            Release: release,
            packed_weights: [0; _],
        };
        let attributes = Attributes { api, info };
        let operator = Operator::parse(&name.to_string_lossy(), attributes.opset()?, &attributes)?;
        let operator = operator.ok_or("the operator is not known")?;
        let kernel = memory::boxed(Kernel { callbacks, api, context: context.clone(), cores, operator })?;
        // SAFETY: the runtime passes a place for the answer.
        unsafe { *out = Box::into_raw(kernel).cast() };
        Ok(())
    })
}

unsafe extern "system" fn compute(kernel: *mut OrtKernelImpl, raw: *mut OrtKernelContext) -> OrtStatusPtr {
    // SAFETY: the kernel is ours, and is only read, by however many runs.
    let Kernel { api, context, cores, operator, .. } = unsafe { &*kernel.cast::<Kernel>() };
    api.guard(|| {
        // SAFETY: `raw` is this run's, and lasts through this call.
        let call = unsafe { Call::new(*api, raw) };
        let threads = SessionThreads { call: &call, cores: *cores };
        operators::run(operator, &context.with_borrowed_executor(&threads), &call)
    })
}

unsafe extern "system" fn release(kernel: *mut OrtKernelImpl) {
    // SAFETY: it came from `create`.
    drop(unsafe { Box::from_raw(kernel.cast::<Kernel>()) });
}
