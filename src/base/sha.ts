/** Names the parts of the library that are used, so that the bundle leaves out the rest. @module */
export { createSHA1, createSHA256 } from "hash-wasm";
