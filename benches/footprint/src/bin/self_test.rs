//! A program that runs the self-test, and so links the kernels of every family.

fn main() -> narrowcast::Result<()> {
    narrowcast::self_test()
}
