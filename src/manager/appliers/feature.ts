/** Makes a feature's record from an applier. The applier is loaded only once it has work. @module */
import type { Logger } from "../../base/logger.ts";
import { boolean, optional } from "../../base/values.ts";
import type { Bus } from "../../openwrt/ubus/bus.ts";
import { type CoreConfig, defineFeature, type Feature } from "../feature.ts";
import type { Changes, Manager, ManagerContext, Problem } from "../manager.ts";
import { appliedFile, type ApplierDefinition, LATECOMERS_TABLE } from "./applier.ts";
import type { ApplierDriver } from "./driver.ts";
import { MAX_APPLIED_ROWS } from "./round.ts";

type Parts = { bus: Bus; config: CoreConfig };

export function applierFeature(definition: ApplierDefinition): Feature<{ bus: Bus }> {
  const { name, table, description } = definition;
  const release = async (runDir: string, logger: Logger) => {
    if (!appliedFile(runDir, name).exists) return;
    await (await import("./release.ts")).releaseApplier(definition, runDir, logger);
  };
  return defineFeature({
    name,
    settings: () => ({
      [name]: optional(`${description} Default: true with the built-in schema.`, boolean()),
    }),
    isOn: (config: CoreConfig) => Reflect.get(config, name) ?? config.schema === undefined,
    tables: [table, LATECOMERS_TABLE],
    create(context, parts: Parts) {
      const { columnsByName } = context.db.schema.tables.get(table)!;
      // Such a column would go to flash, and into checkpoints, each time that the outcome changes.
      const durable = ["status", "reason"].find((it) => !columnsByName.get(it)!.ephemeral);
      if (durable === undefined) return new ApplierManager(definition, context, parts);
      throw parts.config.errorAt([name], `${name} needs ${table}.${durable} to be ephemeral`);
    },
    cleanUp({ logger }, { config: { runDir } }: Parts) {
      if (!appliedFile(runDir, name).exists) return undefined;
      return { tables: [], reconcile: () => release(runDir, logger) };
    },
    release,
  });
}

/** Stands in for the driver until there is a row, or something that an earlier run left. */
export class ApplierManager implements Manager {
  readonly tables: readonly string[];
  readonly rowLimits: Record<string, number>;
  #loading: Promise<ApplierDriver> | undefined;
  #driver: ApplierDriver | undefined;
  #isStopped = false;

  constructor(
    private readonly definition: ApplierDefinition,
    private readonly context: ManagerContext,
    private readonly parts: Parts,
  ) {
    this.tables = [definition.table, LATECOMERS_TABLE];
    this.rowLimits = { [definition.table]: MAX_APPLIED_ROWS };
  }

  async start(): Promise<void> {
    if (this.#hasRows || appliedFile(this.parts.config.runDir, this.definition.name).exists) {
      await (await this.driver()).start();
    }
  }

  changed(changes: Changes): void {
    if (changes.cause === "load") {
      const { table, spellings = {} } = this.definition;
      for (const column of this.context.db.schema.tables.get(table)!.columns) {
        if (Object.hasOwn(spellings, column.name)) column.respell = spellings[column.name];
      }
    }
    this.#driver?.changed(changes);
  }

  reconcile(): void | Promise<void> {
    if (this.#driver !== undefined) return this.#driver.reconcile();
    if (this.#hasRows) return this.driver().then((driver) => driver.reconcile());
  }

  hasTakenEffect(): boolean {
    return this.#driver?.hasTakenEffect() ?? !this.#hasRows;
  }

  problems(): Problem[] {
    return this.#driver?.problems() ?? [];
  }

  stop(): void {
    this.#isStopped = true;
    this.#driver?.stop();
  }

  driver(): Promise<ApplierDriver> {
    return this.#loading ??= this.#load();
  }

  async #load(): Promise<ApplierDriver> {
    const { definition, context, parts: { bus, config: { runDir } } } = this;
    const [{ ApplierDriver }, create] = await Promise.all([
      import("./driver.ts"),
      definition.load(),
    ]);
    this.#driver = new ApplierDriver(definition, create, { ...context, bus, runDir });
    if (this.#isStopped) this.#driver.stop();
    return this.#driver;
  }

  get #hasRows(): boolean {
    return this.context.db.uuids(this.definition.table).length > 0;
  }
}
