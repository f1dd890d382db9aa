// A target for timing Rust. It makes as many calls as a line of input ends in,
// and every odd one panics.
use std::{hint::black_box, io, panic, thread, time::Duration};

#[inline(never)]
fn fetch(i: u32) -> u32 {
    if i % 2 == 1 {
        panic!("odd");
    }
    thread::sleep(Duration::from_millis(1));
    black_box(i)
}

#[inline(never)]
fn handle(i: u32) -> usize {
    let text = black_box(i.to_string());
    fetch(i) as usize + text.len()
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    println!("ready");
    for line in io::stdin().lines() {
        let n: u32 = line.unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        let panics = (0..n).filter(|&i| panic::catch_unwind(|| black_box(handle(i))).is_err()).count();
        println!("{{\"Counts\":{{\"panics\":{panics}}}}}");
    }
}
