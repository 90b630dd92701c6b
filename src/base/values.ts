/**
 * Describes named, typed values, such as the configuration's keys and a command's arguments. A
 * description is a valibot schema, from which the checks, the types, the JSON Schema for editors and
 * the signatures on ubus all follow. These builders add error messages in our own words. Each message
 * continues the value's name, as in `bridges.br0.ports[1] must be a string, not 5`.
 * @module
 */
import * as v from "valibot";
import { isObject, type Json, stringifyJson } from "./json/json.ts";
import type { JsonPath } from "./json/jsonc.ts";
import { resolvePath } from "./paths.ts";
import { didYouMean, encodeUtf8 } from "./text.ts";

/** Descriptions by name. */
export type Members = v.ObjectEntries;
/** The checked values of `Members`. */
export type ValuesOf<M extends Members> = v.InferOutput<v.StrictObjectSchema<M, undefined>>;

/** Says what is wrong with a value, or with the part of it that is at `path`. */
export type Complain = (complaint: string, ...path: JsonPath) => void;

const MAX_SHOWN_LENGTH = 60;

function mustBe(wanted: string): (issue: { input: unknown }) => string {
  return ({ input }) => {
    const json = input as Json;
    const found = Array.isArray(json)
      ? "a list"
      : isObject(json)
      ? "an object"
      : stringifyJson(json);
    return `must be ${wanted}, not ${found.slice(0, MAX_SHOWN_LENGTH)}`;
  };
}

/** Text that is not empty. */
export function text() {
  return v.pipe(v.string(mustBe("a string")), v.minLength(1, "must not be empty"));
}

export function boolean() {
  return v.boolean(mustBe("true or false"));
}

export function integer(min: number, max = Number.MAX_SAFE_INTEGER) {
  const upTo = max === Number.MAX_SAFE_INTEGER ? "up" : `to ${max}`;
  const message = mustBe(`a whole number from ${min} ${upTo}`);
  return v.pipe(
    v.number(message),
    v.integer(message),
    v.minValue(min, message),
    v.maxValue(max, message),
  );
}

export function oneOf<const Choices extends readonly string[]>(choices: Choices) {
  return v.picklist(choices, (issue) => {
    const hint = typeof issue.input === "string" ? didYouMean(issue.input, choices) : "";
    return mustBe(`one of ${choices.map((it) => it || '""').join(", ")}`)(issue) + hint;
  });
}

/** The path of a file, made absolute. A relative one starts at `folder`. */
export function path(folder: string) {
  return v.pipe(text(), v.transform((typed) => resolvePath(folder, typed)));
}

const INTERFACE_NAME = /^[^\s/:]{1,15}$/;
export const NOT_AN_INTERFACE =
  "cannot be an interface: its name has 1 to 15 bytes, and no space, / or :";

export function isInterfaceName(name: string): boolean {
  return INTERFACE_NAME.test(name) && encodeUtf8(name).length <= 15;
}

export function interfaceName() {
  // The pattern is for editors, which cannot count bytes.
  const pattern = v.metadata<string, { pattern: string }>({ pattern: INTERFACE_NAME.source });
  return v.pipe(text(), v.check(isInterfaceName, NOT_AN_INTERFACE), pattern);
}

export function list<Item extends v.GenericSchema>(item: Item) {
  return v.array(item, mustBe("a list in [ ]"));
}

/** A list of names, each given once. */
export function names() {
  return v.pipe(
    list(text()),
    v.metadata({ uniqueItems: true }),
    rule((items: string[], complain) => {
      const index = items.findIndex((item, i) => items.indexOf(item) < i);
      if (index >= 0) complain(`names "${items[index]}" a second time`, index);
    }),
  );
}

/** valibot would take a list for an object. */
function anObject() {
  return v.pipe(v.unknown(), v.check((json) => isObject(json as Json), mustBe("an object in { }")));
}

/**
 * An object with these members and no others.
 * @param hints By key, what to say to somebody who gives that unknown key, such as its new name.
 */
export function object<const M extends Members>(members: M, hints: Record<string, string> = {}) {
  const known = Object.keys(members);
  const refuseUnknown = v.rawCheck(({ dataset, addIssue }) => {
    if (dataset.issues !== undefined) return;
    const key = Object.keys(dataset.value as object).find((key) => !known.includes(key));
    if (key === undefined) return;
    const keys = known.length > 0 ? `; the keys are ${known.join(", ")}` : "; there are no keys";
    const hint = Object.hasOwn(hints, key) ? `; ${hints[key]}` : didYouMean(key, known) || keys;
    const message = `unknown key "${key.slice(0, MAX_SHOWN_LENGTH)}"${hint}`;
    addIssue({ message, expected: NO_SUCH_KEY, path: stepsOf([key]) });
  });
  // A misspelt key is looked for first, since it is often why another is missing.
  return v.pipe(anObject(), refuseUnknown, v.strictObject(members, MISSING_KEY));
}

const NO_SUCH_KEY = "no such key";
const MISSING_KEY = "missing key";

/** An object whose names the user chooses, read as a Map. */
export function byName<Value extends v.GenericSchema>(
  value: Value,
  name: v.GenericSchema<string> = text(),
) {
  // valibot would leave out a name that every JavaScript object has, without a word.
  const refuseOddNames = rule((json: unknown, complain) => {
    for (const key of Object.keys(json as object)) {
      if (key === "") complain("has an empty name");
      if (["__proto__", "constructor", "prototype"].includes(key)) {
        complain("cannot be a name", key);
      }
    }
  });
  return v.pipe(
    anObject(),
    refuseOddNames,
    v.record(name, value),
    v.transform((record) => new Map(Object.entries(record) as [string, v.InferOutput<Value>][])),
  );
}

/** A step of `v.pipe` for a condition that spans several values. It runs once each of them is right. */
export function rule<Value>(check: (value: Value, complain: Complain) => void) {
  return v.rawCheck<Value>(({ dataset, addIssue }) => {
    if (!dataset.typed || dataset.issues !== undefined) return;
    check(dataset.value, (message, ...path) => addIssue({ message, path: stepsOf(path) }));
  });
}

function stepsOf(path: JsonPath): [v.IssuePathItem, ...v.IssuePathItem[]] | undefined {
  const [first, ...rest] = path.map((key): v.IssuePathItem => (
    { type: "unknown", origin: "value", input: undefined, key, value: undefined }
  ));
  return first && [first, ...rest];
}

/** A value that may be left out. `description` is for editors, which show it beside the key. */
export function optional<Schema extends v.GenericSchema>(
  description: string,
  schema: Schema,
): v.OptionalSchema<Schema, undefined>;
export function optional<Schema extends v.GenericSchema>(
  description: string,
  schema: Schema,
  byDefault: NonNullable<v.InferInput<Schema>>,
): v.OptionalSchema<Schema, NonNullable<v.InferInput<Schema>>>;
export function optional(description: string, schema: v.GenericSchema, byDefault?: unknown) {
  return v.optional(required(description, schema), byDefault);
}

export function required<Schema extends v.GenericSchema>(
  description: string,
  schema: Schema,
): Schema {
  return v.pipe(schema, v.description(description)) as unknown as Schema;
}

/** The kind of JSON value that a simple description accepts, whether or not it is optional. */
export function kindOf(schema: Members[string]): "string" | "integer" | "boolean" | "array" {
  if ("wrapped" in schema) return kindOf(schema.wrapped as Members[string]);
  if (schema.type === "number") return "integer";
  return schema.type === "boolean" || schema.type === "array" ? schema.type : "string";
}

export interface Reading {
  /** What messages call the whole, such as "the configuration". */
  readonly name: string;
  /** Makes the error for a fault at `path`. */
  errorAt(path: JsonPath, message: string): Error;
}

/** Returns the checked value with its defaults, or throws the error for its first fault. */
export function read<Schema extends v.GenericSchema>(
  schema: Schema,
  json: Json,
  { name, errorAt }: Reading,
): v.InferOutput<Schema> {
  const result = v.safeParse(schema, json, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const path = issue.path?.map(({ key }) => key as string | number) ?? [];
  const nameOf = (path: JsonPath) =>
    path.map((step) => typeof step === "number" ? `[${step}]` : `.${step}`).join("").slice(1) ||
    name;
  if (issue.expected === NO_SUCH_KEY) throw errorAt(path, issue.message);
  if (issue.message !== MISSING_KEY) throw errorAt(path, `${nameOf(path)} ${issue.message}`);
  throw errorAt(path, `${nameOf(path.slice(0, -1))} needs "${path.at(-1)}"`);
}
