mod store {
    pub struct Cart {
        pub count: u64,
        pub note: Option<u64>,
    }

    pub fn weigh(cart: &Cart, label: &str) -> u64 {
        cart.count + cart.note.unwrap_or(0) + label.len() as u64
    }
}

fn main() {
    store::weigh(&store::Cart { count: 1, note: Some(42) }, "tea");
    store::weigh(&store::Cart { count: 2, note: None }, "");
}
