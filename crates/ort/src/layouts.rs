//! The structures of `onnxruntime_ep_c_api.h`, as of API 24, and its numbers for types.
//!
//! Slots that the plugin does not use are null, or are never read. The test checks every size and offset.

#![expect(non_snake_case, reason = "the header's names")]

use std::ffi::{c_char, c_int, c_void};

use narrowcast::DType;
use ort_sys::*;

pub const API_VERSION: u32 = 24;

/// The runtime numbers three types otherwise than ONNX does.
#[inline]
pub fn dtype(number: i32) -> Option<DType> {
    match number {
        24 => Some(DType::U2),
        25 => Some(DType::I2),
        26 => Some(DType::F8E8M0),
        _ => DType::from_onnx(number).ok(),
    }
}

/// Objects that are only ever handed back to the runtime.
pub type Opaque = c_void;
type Unused<const N: usize> = [usize; N];
type Status = OrtStatusPtr;

pub type CreateKernel =
    unsafe extern "system" fn(*mut c_void, *const OrtKernelInfo, *mut *mut OrtKernelImpl) -> Status;

#[repr(C)]
pub struct OrtEpFactory {
    pub ort_version_supported: u32,
    pub GetName: unsafe extern "system" fn(*const Self) -> *const c_char,
    pub GetVendor: unsafe extern "system" fn(*const Self) -> *const c_char,
    pub GetSupportedDevices: unsafe extern "system" fn(
        *mut Self,
        *const *const OrtHardwareDevice,
        usize,
        *mut *mut OrtEpDevice,
        usize,
        *mut usize,
    ) -> Status,
    pub CreateEp: unsafe extern "system" fn(
        *mut Self,
        *const *const OrtHardwareDevice,
        *const *const OrtKeyValuePairs,
        usize,
        *const OrtSessionOptions,
        *const OrtLogger,
        *mut *mut OrtEp,
    ) -> Status,
    pub ReleaseEp: unsafe extern "system" fn(*mut Self, *mut OrtEp),
    pub GetVendorId: unsafe extern "system" fn(*const Self) -> u32,
    pub GetVersion: unsafe extern "system" fn(*const Self) -> *const c_char,
    pub compiled_models_and_allocators: Unused<3>,
    pub CreateDataTransfer: unsafe extern "system" fn(*mut Self, *mut *mut Opaque) -> Status,
    pub IsStreamAware: unsafe extern "system" fn(*const Self) -> bool,
    pub streams_and_custom_operators: Unused<5>,
}

#[repr(C)]
pub struct OrtEp {
    pub ort_version_supported: u32,
    pub GetName: unsafe extern "system" fn(*const Self) -> *const c_char,
    pub GetCapability: unsafe extern "system" fn(*mut Self, *const OrtGraph, *mut Opaque) -> Status,
    pub compiling_and_devices: Unused<10>,
    pub GetKernelRegistry: unsafe extern "system" fn(*mut Self, *mut *const Opaque) -> Status,
    /// Null means that it is.
    pub IsConcurrentRunSupported: usize,
}

#[repr(C)]
pub struct OrtKernelImpl {
    pub ort_version_supported: u32,
    pub flags: u32,
    pub Compute: unsafe extern "system" fn(*mut Self, *mut OrtKernelContext) -> Status,
    pub Release: unsafe extern "system" fn(*mut Self),
    pub packed_weights: Unused<2>,
}

/// The start of the runtime's table.
#[repr(C)]
pub struct OrtEpApi {
    pub CreateEpDevice: unsafe extern "system" fn(
        *mut OrtEpFactory,
        *const OrtHardwareDevice,
        *const OrtKeyValuePairs,
        *const OrtKeyValuePairs,
        *mut *mut OrtEpDevice,
    ) -> Status,
    fusing: Unused<2>,
    pub EpGraphSupportInfo_AddSingleNode: unsafe extern "system" fn(*mut Opaque, *const OrtNode) -> Status,
    devices_and_streams: Unused<14>,
    pub CreateKernelRegistry: unsafe extern "system" fn(*mut *mut Opaque) -> Status,
    pub ReleaseKernelRegistry: unsafe extern "system" fn(*mut Opaque),
    pub KernelRegistry_AddKernel:
        unsafe extern "system" fn(*mut Opaque, *const Opaque, CreateKernel, *mut c_void) -> Status,
    pub CreateKernelDefBuilder: unsafe extern "system" fn(*mut *mut Opaque) -> Status,
    pub ReleaseKernelDefBuilder: unsafe extern "system" fn(*mut Opaque),
    pub KernelDefBuilder_SetOperatorType: unsafe extern "system" fn(*mut Opaque, *const c_char) -> Status,
    pub KernelDefBuilder_SetDomain: unsafe extern "system" fn(*mut Opaque, *const c_char) -> Status,
    pub KernelDefBuilder_SetSinceVersion: unsafe extern "system" fn(*mut Opaque, c_int, c_int) -> Status,
    pub KernelDefBuilder_SetExecutionProvider:
        unsafe extern "system" fn(*mut Opaque, *const c_char) -> Status,
    constraints_and_aliases: Unused<5>,
    pub KernelDefBuilder_Build: unsafe extern "system" fn(*mut Opaque, *mut *mut Opaque) -> Status,
    pub ReleaseKernelDef: unsafe extern "system" fn(*mut Opaque),
    queries: Unused<7>,
    pub EpGraphSupportInfo_LookUpKernel:
        unsafe extern "system" fn(*mut Opaque, *const OrtNode, *mut *const Opaque) -> Status,
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    macro_rules! offsets {
        ($type:ident: $($field:ident)*) => {
            vec![$((concat!("offsetof(", stringify!($type), ", ", stringify!($field), ")").to_owned(), offset_of!($type, $field))),*]
        };
    }

    #[test]
    fn every_type_has_one_number() {
        for wanted in DType::all() {
            assert_eq!((0..1024).filter(|&number| dtype(number) == Some(wanted)).count(), 1, "{wanted}");
        }
    }

    /// Has the C++ compiler compare each fact with the header.
    #[test]
    #[ignore = "needs the folder of ONNX Runtime 1.24's headers in ONNXRUNTIME_INCLUDE"]
    fn layouts_are_those_of_the_header() {
        let sizes = [
            ("sizeof(OrtEpFactory)", size_of::<OrtEpFactory>()),
            ("sizeof(OrtEp)", size_of::<OrtEp>()),
            ("sizeof(OrtKernelImpl)", size_of::<OrtKernelImpl>()),
            ("sizeof(OrtApi)", size_of::<OrtApi>()),
            ("ORT_API_VERSION", API_VERSION as usize),
        ];
        let types = (1..=25).map(|number| {
            (format!("ONNX_TENSOR_ELEMENT_DATA_TYPE_{}", dtype(number).unwrap().onnx_name()), number as usize)
        });
        let facts = [
            sizes.map(|(name, size)| (name.to_owned(), size)).into(),
            types.collect(),
            offsets!(OrtEpFactory: ort_version_supported GetName GetVendor GetSupportedDevices CreateEp ReleaseEp
                GetVendorId GetVersion CreateDataTransfer IsStreamAware),
            offsets!(OrtEp: ort_version_supported GetName GetCapability GetKernelRegistry IsConcurrentRunSupported),
            offsets!(OrtKernelImpl: ort_version_supported flags Compute Release),
            offsets!(OrtEpApi: CreateEpDevice EpGraphSupportInfo_AddSingleNode CreateKernelRegistry
                ReleaseKernelRegistry KernelRegistry_AddKernel CreateKernelDefBuilder ReleaseKernelDefBuilder
                KernelDefBuilder_SetOperatorType KernelDefBuilder_SetDomain KernelDefBuilder_SetSinceVersion
                KernelDefBuilder_SetExecutionProvider KernelDefBuilder_Build ReleaseKernelDef
                EpGraphSupportInfo_LookUpKernel),
        ];
        let mut compiler = Command::new("c++")
            .args([
                "-std=c++17",
                "-fsyntax-only",
                "-include",
                "cstddef",
                "-include",
                "onnxruntime_c_api.h",
                "-xc++",
                "-",
                "-I",
            ])
            .arg(std::env::var_os("ONNXRUNTIME_INCLUDE").expect("ONNXRUNTIME_INCLUDE is not set"))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        for (expression, value) in facts.concat() {
            writeln!(compiler.stdin.as_ref().unwrap(), "static_assert({expression} == {value});").unwrap();
        }
        assert!(compiler.wait().unwrap().success());
    }
}
