//! Sharesrust is testdata/shares in Rust. It loads the library that its argument
//! names at the first line of input, and answers each line with its clocks.

use std::ffi::{c_char, c_int, c_void, CString};
use std::fs::File;
use std::io::{stdin, Read, Write};
use std::os::fd::FromRawFd;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

type Compute = extern "C" fn(u64) -> u64;

extern "C" {
    fn linked(x: u64) -> u64;
    fn pipe(ends: *mut c_int) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Compute>;
}

const NAMES: [&str; 9] = [
    "", "sharesrust::piped", "sharesrust::contend", "sharesrust::await_round", "sharesrust::nap",
    "sharesrust::leaf", "sharesrust::inlined", "linked", "loaded",
];
#[allow(clippy::declare_interior_mutable_const)]
const ZERO: AtomicU64 = AtomicU64::new(0);
static TOTALS: [AtomicU64; 9] = [ZERO; 9];
static SINK: AtomicU64 = ZERO;
static LOADED: Mutex<Option<Compute>> = Mutex::new(None);
static CONTENDED: Mutex<()> = Mutex::new(());
static ROUNDS: Mutex<()> = Mutex::new(());
static ROUND_ENDED: Condvar = Condvar::new();

#[inline(never)]
fn lap(clock: usize, start: Instant) -> Instant {
    let end = Instant::now();
    TOTALS[clock].fetch_add((end - start).as_nanos() as u64, SeqCst);
    end
}

/// The length varies, so that the workers do not fall into step.
fn sleep_about(ms: u64) {
    let noise = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().subsec_nanos() as u64;
    sleep(Duration::from_micros(ms * (500 + noise % 997)));
}

fn new_pipe() -> (File, File) {
    let mut ends = [0; 2];
    unsafe {
        assert_eq!(pipe(ends.as_mut_ptr()), 0);
        (File::from_raw_fd(ends[0]), File::from_raw_fd(ends[1]))
    }
}

#[inline(never)]
fn piped(there: &mut File, back: &mut File) {
    there.write_all(&[0]).unwrap();
    back.read_exact(&mut [0]).unwrap();
}

#[inline(never)]
fn contend() {
    drop(CONTENDED.lock());
    SINK.fetch_add(1, SeqCst); // so that the unlocking is not a jump
}

#[inline(never)]
fn await_round() {
    drop(ROUND_ENDED.wait(ROUNDS.lock().unwrap()));
    SINK.fetch_add(1, SeqCst);
}

#[inline(never)]
fn nap() {
    sleep_about(6);
    SINK.fetch_add(1, SeqCst);
}

// A macro, so that the loop has no inlined callee of its own.
macro_rules! churn {
    ($x:ident, $rounds:expr) => {{
        let mut i = 0;
        while i < $rounds {
            $x ^= $x << 13;
            $x ^= $x >> 7;
            i += 1;
        }
        $x
    }};
}

#[inline(never)]
fn leaf(mut x: u64) -> u64 {
    churn!(x, 1_000_000)
}

#[inline(always)]
fn inlined(mut x: u64) -> u64 {
    churn!(x, 800_000)
}

#[inline(never)]
fn handle(there: &mut File, back: &mut File, loaded: Option<Compute>) {
    let start = Instant::now();
    piped(there, back);
    let t = lap(1, start);
    contend();
    let t = lap(2, t);
    await_round();
    let t = lap(3, t);
    nap();
    let t = lap(4, t);
    SINK.store(leaf(SINK.load(SeqCst)), SeqCst);
    let t = lap(5, t);
    SINK.store(inlined(SINK.load(SeqCst)), SeqCst);
    let t = lap(6, t);
    unsafe { linked(1) };
    let t = lap(7, t);
    if let Some(compute) = loaded {
        compute(1);
    }
    TOTALS[0].fetch_add((lap(8, t) - start).as_nanos() as u64, SeqCst);
}

fn work() {
    let ((mut asked, mut there), (mut back, mut answer)) = (new_pipe(), new_pipe());
    spawn(move || loop {
        asked.read_exact(&mut [0]).unwrap();
        sleep_about(8);
        answer.write_all(&[0]).unwrap();
    });
    loop {
        let loaded = *LOADED.lock().unwrap();
        handle(&mut there, &mut back, loaded);
    }
}

fn main() {
    spawn(|| loop {
        let held = CONTENDED.lock();
        sleep_about(10);
        drop(held);
        sleep_about(1);
    });
    spawn(|| loop {
        sleep_about(9);
        ROUND_ENDED.notify_all();
    });
    for _ in 0..4 {
        spawn(work);
    }
    println!("ready");
    let library = CString::new(std::env::args().last().unwrap()).unwrap();
    for _ in stdin().lines() {
        const RTLD_NOW: c_int = 2;
        let compute = unsafe { dlsym(dlopen(library.as_ptr(), RTLD_NOW), b"loaded\0".as_ptr().cast()) };
        *LOADED.lock().unwrap() = Some(compute.unwrap());
        let clocks: Vec<_> = NAMES.iter().zip(&TOTALS).map(|(name, total)| format!("\"{name}\":{}", total.load(SeqCst))).collect();
        println!("{{\"sharesrust::handle\":{{{}}}}}", clocks.join(","));
    }
}
