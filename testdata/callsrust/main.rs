// A Rust program that uses strings in several ways, for static analysis.
use std::hint::black_box;

#[inline(never)]
fn log(message: &str) {
    black_box(message);
}

#[inline(never)]
fn plain() {
    log("opening the till");
    log("counting the float");
}

#[inline(never)]
fn formatted(order: usize, cents: usize) {
    println!("order number {order} was charged {cents:>8} cents");
}

#[inline(never)]
fn unformatted() {
    eprintln!("the gateway timed out");
}

#[inline(never)]
fn chosen(code: usize) -> &'static str {
    if black_box(code) > 3 { "card declined" } else { "insufficient funds" }
}

#[inline(never)]
fn owned() -> String {
    String::from("the warehouse has no such item in stock")
}

#[inline(never)]
fn repeated(n: usize) {
    for _ in 0..n {
        black_box(std::process::id());
    }
}

fn main() {
    let n = std::env::args().count();
    plain();
    formatted(n, n * 100);
    unformatted();
    log(chosen(n));
    log(&owned());
    repeated(n);
}
