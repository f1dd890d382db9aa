// Methods, traits and generics, inlined and not.
use std::hint::black_box;

mod shop {
    use std::hint::black_box;

    pub struct Cart<T>(pub Vec<T>);

    pub trait Pay {
        fn pay(&self) -> u64;
    }

    impl<T: Copy + Into<u64>> Cart<T> {
        #[inline(always)]
        pub fn total(&self) -> u64 {
            self.0.iter().map(|&item| black_box(item.into())).sum()
        }
    }

    impl<T: Copy + Into<u64>> Pay for Cart<T> {
        #[inline(never)]
        fn pay(&self) -> u64 {
            self.total() + 1
        }
    }
}

fn main() {
    use shop::{Cart, Pay};
    let total: fn(&Cart<u8>) -> u64 = black_box(Cart::total);
    let small = black_box(Cart(vec![1u8, 2]));
    println!("{}", small.pay() + black_box(Cart(vec![3u32])).pay() + total(&small));
}
