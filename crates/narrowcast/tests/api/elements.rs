//! The element types, and typed slices.

use std::mem::MaybeUninit;

use narrowcast::*;

#[test]
fn elements_print_and_compare_as_their_values() {
    assert_eq!(
        format!("{} {:?} {:6.2}", F8E4M3Fn::MAX, F4E2M1::MIN, F6E2M3::from_f32(1.1)),
        "448 -6.0   1.12"
    );
    assert_eq!(
        [F8E4M3Fnuz::MIN.to_f32(), F8E5M2::MIN.into(), F8E5M2Fnuz::MAX.into()],
        [-240.0, -57344.0, 57344.0]
    );
    assert_eq!([F6E3M2::MAX.to_f32(), F6E2M3::MIN.into(), F8E8M0::MAX.into()], [28.0, -7.5, 2f32.powi(127)]);
    assert_eq!(
        format!("{:?}", (I4::MIN, I4::MAX, U4::MAX, I2::MIN, I2::MAX, U2::MAX)),
        "(-8, 7, 15, -2, 1, 3)"
    );
    assert_eq!(F8E5M2::from_f32(-0.0), F8E5M2::from_f32(0.0));
    assert_ne!(F8E5M2::from_f32(f32::NAN), F8E5M2::from_f32(f32::NAN));
    assert!(I4::MIN < I4::MAX && F8E4M3Fn::from_f32(-2.0) < F8E4M3Fn::from_f32(-1.0));
    assert_eq!((I4::new(-8), I4::new(8), U2::new(4)), (Some(I4::MIN), None, None));
}

#[test]
fn any_byte_is_an_element_and_only_its_low_bits_count() {
    let element: I4 = bytemuck::cast(0xAEu8);
    assert_eq!((element.get(), element.to_bits()), (-2, 0xE));
    assert_eq!(cast_slice(&[element], &mut [0i32]).unwrap(), [-2]);
}

#[test]
fn uninitialised_slices_come_back_initialised() {
    assert_eq!(cast_slice(&[true, false], &mut [MaybeUninit::<f32>::uninit(); 2]).unwrap(), [1.0, 0.0]);
    assert_eq!(cast_slice(&[-0.0, 3.0], &mut [MaybeUninit::<bool>::uninit(); 2]).unwrap(), [false, true]);
    assert_eq!(is_inf_slice(&[f16::INFINITY], &mut [MaybeUninit::<bool>::uninit()]).unwrap(), [true]);
    assert_eq!(pack_slice(&[U4::MAX; 3], &mut [MaybeUninit::<u8>::uninit(); 2]).unwrap(), [0xFF, 0x0F]);
    assert_eq!(unpack_slice(&[0x0F], &mut [MaybeUninit::<U4>::uninit(); 2]).unwrap(), [U4::MAX, U4::MIN]);
    assert!(reduce_max_slice(&[false, true]).unwrap());
}
