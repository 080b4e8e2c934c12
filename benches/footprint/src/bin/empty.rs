//! What the standard library costs. The sizes of the other programs are given over that of this one.

fn main() {
    println!("{:?}", std::hint::black_box(0));
}
