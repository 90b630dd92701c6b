// Sends the frames that its arguments give in hexadecimal out of eth0, over and over, until killed.
import { Buffer } from "node:buffer";
import { Wire } from "../../../scripts/bench/forward/wire.ts";

const frames = Deno.args.map((text) => Buffer.from(text, "hex"));
const wire = new Wire({ enter: (action) => action() });
while (true) wire.send(frames);
