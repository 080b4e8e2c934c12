//! One session's provider, which claims its nodes.

use std::ffi::c_char;
use std::fmt::Display;
use std::ptr::null;

use ort_sys::{OrtGraph, OrtLogger, OrtLoggingLevel, OrtStatusPtr, os_char};

use super::graph::Node;
use super::{Api, NAME, c_string};
use crate::layouts::{API_VERSION, Opaque, OrtEp};
use crate::operators::NAMES;
use crate::{Result, choice};

/// Starts with the runtime's structure, so that a pointer to either is one to both.
#[repr(C)]
pub struct Provider {
    callbacks: OrtEp,
    api: Api,
    registry: *const Opaque,
    logger: *const OrtLogger,
}

impl Provider {
    /// # Safety
    /// The registry and the logger are this runtime's, and outlive the provider.
    pub unsafe fn new(api: Api, registry: *const Opaque, logger: *const OrtLogger) -> Self {
        let callbacks = OrtEp {
            ort_version_supported: API_VERSION,
            GetName: name,
            GetCapability: claim_nodes,
            compiling_and_devices: [0; _],
            GetKernelRegistry: kernel_registry,
            IsConcurrentRunSupported: 0,
        };
        Self { callbacks, api, registry, logger }
    }

    fn log(&self, message: impl Display) -> Result<()> {
        let (level, file): (_, [os_char; 1]) = (OrtLoggingLevel::ORT_LOGGING_LEVEL_INFO, [0]);
        // SAFETY: the logger lives, and the three strings end in zeros.
        unsafe {
            let log = self.api.ort.Logger_LogMessage;
            self.api.check(log(
                self.logger,
                level,
                c_string(message).as_ptr(),
                file.as_ptr(),
                0,
                c"narrowcast".as_ptr(),
            ))
        }
    }
}

extern "system" fn name(_: *const OrtEp) -> *const c_char {
    NAME.as_ptr()
}

unsafe extern "system" fn kernel_registry(
    provider: *mut OrtEp,
    registry: *mut *const Opaque,
) -> OrtStatusPtr {
    // SAFETY: the provider is ours, and the runtime passes a place for the answer.
    unsafe { *registry = (*provider.cast::<Provider>()).registry };
    OrtStatusPtr::default()
}

unsafe extern "system" fn claim_nodes(
    provider: *mut OrtEp,
    graph: *const OrtGraph,
    claims: *mut Opaque,
) -> OrtStatusPtr {
    // SAFETY: the provider is ours.
    let provider @ &Provider { api, .. } = unsafe { &*provider.cast::<Provider>() };
    api.guard(|| {
        // SAFETY: the graph lasts through this call.
        for node in unsafe { Node::all_in(api, graph) }? {
            let (operator, mut kernel) = (node.operator()?, null());
            if !NAMES.iter().any(|name| name.to_bytes() == operator.as_bytes()) {
                continue;
            }
            // SAFETY: the node is of the graph that `claims` is for. The registry checks its domain and opset.
            unsafe {
                api.check((api.plugin.EpGraphSupportInfo_LookUpKernel)(claims, node.as_ptr(), &mut kernel))
            }?;
            if !kernel.is_null() && choice::takes(node)? {
                // SAFETY: as above.
                unsafe { api.check((api.plugin.EpGraphSupportInfo_AddSingleNode)(claims, node.as_ptr())) }?;
                provider.log(format_args!("takes the {operator} node {:?}", node.name()?))?;
            }
        }
        Ok(())
    })
}
