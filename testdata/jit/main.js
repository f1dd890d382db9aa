// Jit spends its time in a function that V8 compiles. It ends with its input.
function scramble(x) {
  for (let i = 0; i < 200000; i++) x = (Math.imul(x, 1103515245) + 12345) | 0;
  return x;
}

let state = 1;
function round() {
  for (let i = 0; i < 20; i++) state = scramble(state);
  setTimeout(round, 1);
}

round();
console.log("ready");
process.stdin.on("end", () => process.exit()).resume();
