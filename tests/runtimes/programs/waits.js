// Waits under one of V8's built-in functions, which optimised code calls in their second mapping.
const cell = new Int32Array(new SharedArrayBuffer(4));
function rest(milliseconds) { return Atomics.wait(cell, 0, 0, milliseconds); }
%PrepareFunctionForOptimization(rest);
rest(0);
%OptimizeFunctionOnNextCall(rest);
rest(0);
require("fs").writeSync(1, "ready\n");
rest(Infinity);
