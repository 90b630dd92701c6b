/**
 * `reserve`, `forward` and `unforward`. Each has its rows judged first, so a refusal changes nothing,
 * and returns once the router has acted on them.
 * @module
 */
import { UserError } from "../../../base/errors.ts";
import { ApplierManager } from "../../../manager/appliers/feature.ts";
import { type AsCaller, badArgument } from "../../../manager/command.ts";
import type { ManagerHost } from "../../../manager/host.ts";
import type { ManagerDatabase, ManagerTransaction } from "../../../manager/manager.ts";
import { OvsdbError } from "../../../ovsdb/error.ts";
import type { PlainValues } from "../../../ovsdb/plain_row.ts";
import { DevicesManager } from "../manager.ts";
import { WHY_OFF } from "../status.ts";
import { CONFIG_TABLE, type ConfigRow, NEW_GROUP } from "../tables.ts";
import type { DeviceSettings, ForwardReport, SettingsChange } from "./reports.ts";
import { FORWARD_TABLE, portsOf, readSettings, RESERVATION_TABLE, settingsOf } from "./rows.ts";

type Protocol = ForwardReport["protocol"];
type Feature = keyof typeof TABLES;

/** A row to insert, or the columns to set in the row `uuid`. Without `values` that row is deleted. */
interface Edit {
  readonly feature: Feature;
  readonly uuid?: string;
  readonly values?: PlainValues;
}

const TABLES = { forwards: FORWARD_TABLE, reservations: RESERVATION_TABLE };

/** The edits of one device's settings. Each method rejects with a UserError. */
export class Edits {
  readonly #devices: DevicesManager;
  readonly #mac: string;

  constructor(
    private readonly db: ManagerDatabase,
    private readonly host: ManagerHost,
    who: string,
    private readonly asCaller: AsCaller,
    private readonly patienceMs: number,
  ) {
    if (!(host.find("devices") instanceof DevicesManager)) {
      throw new UserError(WHY_OFF);
    }
    this.#devices = host.running("devices") as DevicesManager;
    this.#mac = this.#devices.findDevice(who);
  }

  async reserve(given: string | undefined): Promise<SettingsChange> {
    if (given === "") return await this.#free();
    const { reservation, forwards } = this.#settings();
    const address = given ?? this.#presentAddress() ?? reservation?.ip_addr;
    if (address === undefined) throw badArgument("ip_addr", "it has no IPv4 address, so give one");
    const edit = this.#reserving(address);
    await this.#judge(edit);
    const moves = forwards.filter(({ dst_ipaddr }) => dst_ipaddr !== address).map(
      ({ uuid }): Edit => ({ feature: "forwards", uuid, values: { dst_ipaddr: address } }),
    );
    const isForwarded = readSettings(this.db).forwards.some((it) => it.dst_ipaddr === address);
    if (moves.length > 0) this.#refuseIfTaken(address, "ip_addr");
    const other = isForwarded ? this.#otherHolder(address) : undefined;
    if (other !== undefined) {
      throw badArgument("ip_addr", `${other} has ${address} now, and ports are forwarded to it`);
    }
    await this.#commit([edit, ...moves]);
    requireSuccess(this.#settings().reservation);
    return this.#result(
      this.#moveNote(address),
      moves.length > 0 && "Its forwards have moved too.",
    );
  }

  async forward(protocol: Protocol, src_port: number, dst_port: number): Promise<SettingsChange> {
    const address = this.#settings().reservation?.ip_addr ?? this.#presentAddress();
    if (address === undefined) {
      throw badArgument("who", "it has no IPv4 address; connect it, or reserve one for it");
    }
    const findOwn = () => this.#forwardsOf(protocol, src_port).find(isFromWan);
    const uuid = findOwn()?.uuid;
    const initial = uuid === undefined && { src_ifname: "wan", nat_loopback: true };
    const values = { ...initial, protocol, src_port, dst_ipaddr: address, dst_port };
    const edits: Edit[] = [{ feature: "forwards", uuid, values: { ...values, os_persist: true } }];
    if (this.#isOn("reservations")) edits.push(this.#reserving(address));
    for (const edit of edits) await this.#judge(edit, "who");
    this.#refuseIfTaken(address, "who");
    await this.#commit(edits, "forwards");
    requireSuccess(findOwn());
    const { reservation } = this.#settings();
    const whyLoose = this.#isOn("reservations")
      ? reservation?.reason
      : "reservations are turned off";
    return this.#result(
      whyLoose
        ? `Its address is not reserved, and may change: ${whyLoose}.`
        : this.#moveNote(address),
    );
  }

  async unforward(protocol: Protocol, src_port: number): Promise<SettingsChange> {
    const forwards = this.#forwardsOf(protocol, src_port);
    if (forwards.length === 0) {
      const others = portsOf(this.#settings().forwards);
      const hint = others && `; it has ${others}`;
      throw badArgument("src_port", `${protocol} port ${src_port} is not forwarded to it${hint}`);
    }
    await this.#commit(deleting("forwards", forwards));
    return this.#result();
  }

  /** Its forwards go too, or they would reach the next device that gets the address. */
  async #free(): Promise<SettingsChange> {
    const rows = readSettings(this.db).reservations.filter(({ hw_addr }) => hw_addr === this.#mac);
    if (rows.length === 0) return this.#result("It had no reserved address.");
    const forwards = this.#settings().forwards.filter(({ dst_ipaddr }) =>
      rows.some(({ ip_addr }) => ip_addr === dst_ipaddr)
    );
    await this.#commit([...deleting("reservations", rows), ...deleting("forwards", forwards)]);
    return this.#result(
      forwards.length > 0 &&
        `Another device may now get the address, so its forwards are removed too: ${
          portsOf(forwards)
        }.`,
    );
  }

  #reserving(ip_addr: string): Edit {
    const uuid = this.#settings().reservation?.uuid;
    return {
      feature: "reservations",
      uuid,
      values: { hw_addr: this.#mac, ip_addr, os_persist: true },
    };
  }

  /** A fault in a column that the caller did not give is blamed on `who`. */
  async #judge({ feature, uuid, values }: Edit, addressArgument = "ip_addr"): Promise<void> {
    if (!this.#isOn(feature)) {
      throw new UserError(`${feature} are turned off; set "${feature}": true in the configuration`);
    }
    const old = uuid === undefined ? undefined : this.db.row(TABLES[feature], uuid);
    const fault = await (await this.#driver(feature)).findFault({
      _uuid: "new",
      ...old,
      ...values,
    });
    if (fault === undefined) return;
    const [column, message] = fault.split(/: (.*)/s);
    const argument = { ip_addr: addressArgument, src_port: column }[column] ?? "who";
    throw badArgument(argument, message);
  }

  /** A forward would open the other device to the Internet, until that one has renewed its lease. */
  #refuseIfTaken(address: string, argument: string): void {
    const other = this.#otherHolder(address);
    if (other === undefined) return;
    throw badArgument(
      argument,
      `${other} has ${address} now, so a forward would reach that device`,
    );
  }

  /** Throws if the program behind a feature was not told. `essential` limits that to one feature. */
  async #commit(edits: readonly Edit[], essential?: Feature): Promise<void> {
    const write = () => this.db.write((transaction) => this.#write(transaction, edits));
    try {
      this.#devices.reserve.spendOn(() => this.asCaller(write));
    } catch (cause) {
      if (!(cause instanceof OvsdbError)) throw cause;
      throw new UserError(`nothing has changed: ${cause.details}`, 1, { cause });
    }
    const features = [...new Set(edits.map(({ feature }) => feature))].filter((it) =>
      this.#isOn(it)
    );
    await Promise.all(features.map(async (feature) => {
      const failure = await (await this.#driver(feature)).outcome(this.patienceMs);
      if (failure !== undefined && feature === (essential ?? feature)) throw notInForce(failure);
    }));
  }

  /** A row of its own keeps the device listed, with its settings, while it is away. */
  #write(transaction: ManagerTransaction, edits: readonly Edit[]): void {
    for (const edit of edits) write(transaction, edit);
    const hasRow = this.db.rows<ConfigRow>(CONFIG_TABLE).some(({ mac }) => mac === this.#mac);
    if (hasRow || edits.every(({ values }) => values === undefined)) return;
    transaction.insert(CONFIG_TABLE, { mac: this.#mac, group: NEW_GROUP, os_persist: true });
  }

  #isOn(feature: Feature): boolean {
    return this.host.find(feature) instanceof ApplierManager;
  }

  #driver(feature: Feature) {
    return (this.host.running(feature) as ApplierManager).driver();
  }

  #settings(): DeviceSettings {
    return settingsOf(this.db, this.#devices.report(this.#mac));
  }

  #forwardsOf(protocol: Protocol, port: number): ForwardReport[] {
    return this.#settings().forwards.filter((it) =>
      it.protocol === protocol && it.src_port === port
    );
  }

  #presentAddress(): string | undefined {
    return this.#devices.leaseOf(this.#mac)?.address ?? this.#devices.report(this.#mac).ipv4[0];
  }

  /** A device that is asleep comes back with the address of its lease. */
  #otherHolder(address: string): string | undefined {
    const others = this.#devices.queries().candidates().filter(({ mac }) => mac !== this.#mac);
    return others.find(({ mac, ipv4, online }) =>
      this.#devices.leaseOf(mac)?.address === address || (online && ipv4[0] === address)
    )?.mac;
  }

  #moveNote(address: string): string | false {
    const other = this.#otherHolder(address);
    if (other !== undefined) return `${other} has ${address} now, and must renew its lease first.`;
    return address !== this.#presentAddress() &&
      `It takes ${address} when it next renews its lease, or is reconnected.`;
  }

  #result(...notes: (string | false)[]): SettingsChange {
    return { mac: this.#mac, ...this.#settings(), note: notes.filter(Boolean).join(" ") };
  }
}

function isFromWan({ src_ifname }: ForwardReport): boolean {
  return src_ifname === "wan";
}

function deleting(feature: Feature, rows: readonly { uuid: string }[]): Edit[] {
  return rows.map(({ uuid }) => ({ feature, uuid }));
}

function write(transaction: ManagerTransaction, { feature, uuid: _uuid, values }: Edit): void {
  const table = TABLES[feature];
  if (values === undefined) transaction.delete(table, { _uuid });
  else if (_uuid === undefined) transaction.insert(table, values);
  else transaction.update(table, { _uuid }, values);
}

function requireSuccess(row: { status: string | null; reason: string } | null | undefined): void {
  if (row?.status !== "success") throw notInForce(row?.reason || 'see "ovsagent settings"');
}

function notInForce(why: string): UserError {
  return new UserError(`stored, but not in force yet: ${why}`);
}
