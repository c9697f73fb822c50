//! The header of NumPy's `.npy` files, for arrays of one dimension.

/// The element type of raw bytes.
pub const BYTES: &str = "|u1";
/// Every header has this length, so the element type can be changed without moving the data.
pub const HEADER_SIZE: usize = 128;

/// The bytes of one element of a type such as `<f4`; `None` unless it is one that captures use.
pub fn element_size(element: &str) -> Option<usize> {
    match element {
        "|u1" | "|i1" => Some(1),
        "<u2" | "<i2" | "<f2" => Some(2),
        "<u4" | "<i4" | "<f4" => Some(4),
        "<u8" | "<i8" | "<f8" => Some(8),
        _ => None,
    }
}

/// What comes before `size` bytes of such elements.
pub fn header(element: &str, size: usize) -> Vec<u8> {
    const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\x00";
    const LENGTH: usize = HEADER_SIZE - MAGIC_AND_VERSION.len() - size_of::<u16>();
    let count = size / element_size(element).unwrap_or(1);
    let text = format!("{{'descr': '{element}', 'fortran_order': False, 'shape': ({count},), }}");
    let text = format!("{text:0$}\n", LENGTH - 1);
    let length = (LENGTH as u16).to_le_bytes();
    [MAGIC_AND_VERSION, &length, text.as_bytes()].concat()
}
