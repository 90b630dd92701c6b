/**
 * The commands of bpf(2) that we use. Each has its number, and the byte offsets of its fields in
 * `union bpf_attr`, under the names that linux/bpf.h has for them.
 * @module
 */

const ATTACH_FIELDS = {
  target_ifindex: 0,
  attach_bpf_fd: 4,
  attach_type: 8,
  attach_flags: 12,
  replace_bpf_fd: 16,
};

export const COMMANDS = {
  MAP_CREATE: {
    number: 0,
    fields: {
      map_type: 0,
      key_size: 4,
      value_size: 8,
      max_entries: 12,
      map_flags: 16,
      map_name: 28,
    },
  },
  MAP_LOOKUP_ELEM: { number: 1, fields: { map_fd: 0, key: 8, value: 16 } },
  MAP_UPDATE_ELEM: { number: 2, fields: { map_fd: 0, key: 8, value: 16 } },
  MAP_DELETE_ELEM: { number: 3, fields: { map_fd: 0, key: 8 } },
  MAP_GET_NEXT_KEY: { number: 4, fields: { map_fd: 0, key: 8, next_key: 16 } },
  PROG_LOAD: {
    number: 5,
    fields: {
      prog_type: 0,
      insn_cnt: 4,
      insns: 8,
      license: 16,
      log_level: 24,
      log_size: 28,
      log_buf: 32,
      prog_name: 48,
      prog_btf_fd: 72,
      func_info_rec_size: 76,
      func_info: 80,
      func_info_cnt: 88,
    },
  },
  PROG_ATTACH: { number: 8, fields: ATTACH_FIELDS },
  PROG_DETACH: { number: 9, fields: ATTACH_FIELDS },
  PROG_TEST_RUN: {
    number: 10,
    fields: { prog_fd: 0, data_size_in: 8, data_in: 16, ctx_size_in: 40, ctx_in: 48 },
  },
  PROG_GET_NEXT_ID: { number: 11, fields: { start_id: 0, next_id: 4 } },
  PROG_GET_FD_BY_ID: { number: 13, fields: { prog_id: 0 } },
  MAP_GET_FD_BY_ID: { number: 14, fields: { map_id: 0 } },
  OBJ_GET_INFO_BY_FD: { number: 15, fields: { bpf_fd: 0, info_len: 4, info: 8 } },
  PROG_QUERY: {
    number: 16,
    fields: { target_ifindex: 0, attach_type: 4, prog_ids: 16, count: 24 },
  },
  BTF_LOAD: { number: 18, fields: { btf: 0, btf_size: 16 } },
  LINK_CREATE: { number: 28, fields: { prog_fd: 0, target_ifindex: 4, attach_type: 8 } },
};

export type Command = keyof typeof COMMANDS;

/** A 32-bit number, a name, or an array whose address is passed. */
export type FieldValue = number | string | ArrayBufferView<ArrayBuffer>;

/** A field that is left out is zero. */
export type Fields<C extends Command> = {
  readonly [Name in keyof typeof COMMANDS[C]["fields"]]?: FieldValue;
};
