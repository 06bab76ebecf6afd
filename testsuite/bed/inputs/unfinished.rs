// The parser gives up at the last line, which rustc does by unwinding.
fn area(width: u32, height: u32) -> u32 {
    width * height
}

const NAME: &str = "never closed;
