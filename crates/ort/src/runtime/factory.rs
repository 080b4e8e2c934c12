//! What the runtime loads: the two exported functions, and the factory of providers.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use narrowcast_foreign::memory;
use ort_sys::{
    OrtApi, OrtApiBase, OrtEpDevice, OrtErrorCode, OrtHardwareDevice, OrtHardwareDeviceType,
    OrtKeyValuePairs, OrtLogger, OrtSessionOptions, OrtStatusPtr,
};

use super::kernel::Registry;
use super::provider::Provider;
use super::{Api, NAME, c_string};
use crate::layouts::{API_VERSION, Opaque, OrtEp, OrtEpFactory};

/// Starts with the runtime's structure, so that a pointer to either is one to both.
#[repr(C)]
struct Factory {
    callbacks: OrtEpFactory,
    api: Api,
    registry: Registry,
}

/// # Safety
/// The arguments are as `CreateEpApiFactoriesFn` describes them.
#[unsafe(no_mangle)]
unsafe extern "C" fn CreateEpFactories(
    _registered_name: *const c_char,
    base: &OrtApiBase,
    _logger: *const OrtLogger,
    factories: *mut *mut OrtEpFactory,
    room: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    // SAFETY: the runtime's tables last as long as it does, and it releases the factory first.
    let api = unsafe {
        let Some(ort) = (base.GetApi)(API_VERSION).as_ref() else { return too_old(base) };
        Api { ort, plugin: &*(ort.GetEpApi)().cast() }
    };
    api.guard(|| {
        if room == 0 {
            return Err("the runtime left no room for a factory".into());
        }
        let factory = Box::new(Factory { callbacks: CALLBACKS, api, registry: Registry::new(api)? });
        // SAFETY: there is room for one.
        unsafe { (*factories, *count) = (Box::into_raw(factory).cast(), 1) };
        Ok(())
    })
}

/// # Safety
/// `factory` came from `CreateEpFactories`, and its providers have been released.
#[unsafe(no_mangle)]
unsafe extern "C" fn ReleaseEpFactory(factory: *mut OrtEpFactory) -> OrtStatusPtr {
    // SAFETY: as the caller promises.
    drop(unsafe { Box::from_raw(factory.cast::<Factory>()) });
    OrtStatusPtr::default()
}

/// # Safety
/// `base` is a runtime's.
unsafe fn too_old(base: &OrtApiBase) -> OrtStatusPtr {
    // SAFETY: every runtime has the first table. It is shorter than ours, so only one slot is read.
    unsafe {
        let (first, version): (*const OrtApi, _) =
            ((base.GetApi)(1), CStr::from_ptr((base.GetVersionString)()));
        let message = format!(
            "narrowcast needs ONNX Runtime 1.{API_VERSION} or later, and this is {}",
            version.to_string_lossy()
        );
        ((*first).CreateStatus)(OrtErrorCode::ORT_FAIL, c_string(&message).as_ptr())
    }
}

const CALLBACKS: OrtEpFactory = OrtEpFactory {
    ort_version_supported: API_VERSION,
    GetName: name,
    GetVendor: vendor,
    GetSupportedDevices: supported_devices,
    CreateEp: create_provider,
    ReleaseEp: release_provider,
    GetVendorId: vendor_id,
    GetVersion: version,
    compiled_models_and_allocators: [0; _],
    CreateDataTransfer: no_data_transfer,
    IsStreamAware: is_stream_aware,
    streams_and_custom_operators: [0; _],
};

extern "system" fn name(_: *const OrtEpFactory) -> *const c_char {
    NAME.as_ptr()
}

extern "system" fn vendor(_: *const OrtEpFactory) -> *const c_char {
    c"narrowcast".as_ptr()
}

extern "system" fn vendor_id(_: *const OrtEpFactory) -> u32 {
    0
}

extern "system" fn version(_: *const OrtEpFactory) -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

extern "system" fn is_stream_aware(_: *const OrtEpFactory) -> bool {
    false
}

/// Tensors stay in the runtime's own memory.
unsafe extern "system" fn no_data_transfer(_: *mut OrtEpFactory, transfer: *mut *mut Opaque) -> OrtStatusPtr {
    // SAFETY: the runtime passes a place for the answer.
    unsafe { *transfer = null_mut() };
    OrtStatusPtr::default()
}

unsafe extern "system" fn supported_devices(
    factory: *mut OrtEpFactory,
    hardware: *const *const OrtHardwareDevice,
    hardware_count: usize,
    devices: *mut *mut OrtEpDevice,
    room: usize,
    count: *mut usize,
) -> OrtStatusPtr {
    // SAFETY: the factory is ours, and the runtime passes arrays of the lengths that it gives.
    unsafe {
        let api = (*factory.cast::<Factory>()).api;
        api.guard(|| {
            *count = 0;
            let is_cpu = |&device: &_| {
                (api.ort.HardwareDevice_Type)(device) == OrtHardwareDeviceType::OrtHardwareDeviceType_CPU
            };
            if let Some(cpu) =
                (0..hardware_count).map(|index| *hardware.add(index)).find(is_cpu).filter(|_| room > 0)
            {
                api.check((api.plugin.CreateEpDevice)(factory, cpu, null(), null(), devices))?;
                *count = 1;
            }
            Ok(())
        })
    }
}

unsafe extern "system" fn create_provider(
    factory: *mut OrtEpFactory,
    _hardware: *const *const OrtHardwareDevice,
    _metadata: *const *const OrtKeyValuePairs,
    _count: usize,
    _options: *const OrtSessionOptions,
    logger: *const OrtLogger,
    provider: *mut *mut OrtEp,
) -> OrtStatusPtr {
    // SAFETY: the factory is ours. It and the session's logger outlive the provider.
    unsafe {
        let Factory { api, registry, .. } = &*factory.cast::<Factory>();
        api.guard(|| {
            *provider = Box::into_raw(memory::boxed(Provider::new(*api, registry.as_ptr(), logger))?).cast();
            Ok(())
        })
    }
}

unsafe extern "system" fn release_provider(_: *mut OrtEpFactory, provider: *mut OrtEp) {
    if !provider.is_null() {
        // SAFETY: it came from `create_provider`.
        drop(unsafe { Box::from_raw(provider.cast::<Provider>()) });
    }
}
