/**
 * Publishes each commit to the BPF program, and loads a program of another size when one is needed.
 * @module
 */
import type { Bridge } from "../bridge.ts";
import type { ClassifierWriter } from "../tables/classifier_writer.ts";
import { COUNTER_COUNT, createCounters, ruleCountersAt } from "../tables/counters.ts";
import { VERSION } from "../tables/layout.ts";
import type { GateMaps } from "./gate/maps.ts";
import { type Image, ImagePacker } from "./image.ts";
import type { KernelPort } from "./ports.ts";
import { Program } from "./program.ts";

export class Publisher {
  /** The counts of replayed frames, and of programs that have been replaced. */
  readonly pastCounters = createCounters(0);
  program: Program | undefined;
  readonly #packer: ImagePacker;
  /** The classifier's version in the last image. Undefined once the ports have changed. */
  #version: number | undefined;
  /** The last image, if the program is too small for it or far too large. */
  #imageToLoad: Image | undefined;
  #replaced: Program | undefined;

  constructor(private readonly classifier: ClassifierWriter, bridges: readonly Bridge[]) {
    this.#packer = new ImagePacker(classifier, bridges);
  }

  get needsLoad(): boolean {
    return this.#imageToLoad !== undefined;
  }

  /** The ports take effect with the next `publish`. */
  setPorts(ports: readonly KernelPort[]): void {
    this.#packer.setPorts(ports);
    this.#version = undefined;
  }

  /** Puts the classifier's last commit in force, unless the program is too small for it. */
  publish(): void {
    const version = this.classifier.memory[VERSION];
    if (version === this.#version) return;
    const { program } = this;
    const image = this.#packer.pack();
    const fits = program !== undefined && program.fits(image);
    if (fits) program.publish(image);
    this.#imageToLoad = fits && !program.isOversizedFor(image) ? undefined : image;
    this.#version = version;
  }

  /**
   * Loads a new program if one is needed. Attach it, and then call `retire`. If this throws,
   * `program` is unchanged.
   */
  load(name: string, gate: GateMaps | undefined): void {
    if (this.#imageToLoad === undefined) return;
    const program = new Program(name, this.#imageToLoad, { gate });
    this.#replaced = this.program;
    this.program = program;
    this.#imageToLoad = undefined;
  }

  /** Closes the program that `load` replaced, and keeps its counts. */
  retire(): void {
    const { pastCounters } = this;
    const program = this.#replaced;
    if (program === undefined) return;
    this.#replaced = undefined;
    program.counters().forEach((count, at) => pastCounters[at] += count);
    for (let slot = 1; slot <= program.highestSlot; slot++) {
      const [packets, bytes] = program.ruleCounters(slot);
      pastCounters[ruleCountersAt(slot)] += packets;
      pastCounters[ruleCountersAt(slot) + 1] += bytes;
    }
    program.close();
  }

  /** Returns a rule's packet and byte counts. */
  ruleCounters(slot: number): [number, number] {
    const [packets, bytes] = this.program?.ruleCounters(slot) ?? [0, 0];
    const at = ruleCountersAt(slot);
    return [this.pastCounters[at] + packets, this.pastCounters[at + 1] + bytes];
  }

  /** Returns the totals of all programs so far, indexed by `Counter`. */
  counters(): Float64Array {
    const live = this.program?.counters();
    return this.pastCounters.slice(0, COUNTER_COUNT).map((past, at) => past + (live?.[at] ?? 0));
  }

  /**
   * Closes our descriptors. Where the program is attached, it keeps running with its last rules.
   */
  close(): void {
    this.program?.close();
    this.program = undefined;
  }
}
