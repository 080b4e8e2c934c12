//! Checks every backend that this CPU can run against the scalar reference, and names them.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let chosen = narrowcast::Context::new().map_err(|error| error.to_string())?.backend();
    narrowcast::self_test().map_err(|error| error.to_string())?;
    let all: Vec<_> = narrowcast::Backend::available().map(|backend| backend.name()).collect();
    println!("passed: {}; chosen: {chosen}", all.join(" "));
    Ok(())
}
