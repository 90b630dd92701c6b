// The rows of Open_vSwitch 1.2.0. Made by `ovsagent types`; do not edit.

/** The uuid of a row. `refersTo` is never there: it lets the table be checked. */
export type Uuid<Table extends string = string> = string & { readonly refersTo?: Table };

export type Schema = {
  "DHCP_leased_IP": {
    "fingerprint": string;
    "hostname": string;
    "hwaddr": string;
    "inet_addr": string;
    "lease_time": number | bigint;
    "vendor_class": string;
  };
  "DHCP_reserved_IP": {
    "hostname": string | undefined;
    "hw_addr": string;
    "ip_addr": string;
    "os_persist": boolean;
    "reason": string | undefined;
    "status": "error" | "success" | undefined;
  };
  "Device_Config": {
    "access": "full" | "local" | "none" | undefined;
    "group": string | undefined;
    "mac": string;
    "name": string | undefined;
    "os_persist": boolean;
    "paused": boolean | undefined;
    "schedule": ReadonlyArray<string>;
    "until": number | bigint | undefined;
  };
  "Device_Group": {
    "access": "full" | "local" | "none" | undefined;
    "name": string;
    "os_persist": boolean;
    "paused": boolean | undefined;
    "schedule": ReadonlyArray<string>;
    "until": number | bigint | undefined;
  };
  "Device_State": {
    "access": "full" | "local" | "none" | undefined;
    "bridge": string;
    "down_bytes": number | bigint;
    "group": string;
    "hostname": string;
    "ipv4": ReadonlyArray<string>;
    "ipv6": ReadonlyArray<string>;
    "last_seen": number | bigint | undefined;
    "link": "wifi" | "wired" | undefined;
    "mac": string;
    "name": string;
    "online": boolean;
    "port": string;
    "random_mac": boolean;
    "reason": "access" | "default" | "paused" | "schedule" | undefined;
    "signal": number | bigint | undefined;
    "until": number | bigint | undefined;
    "up_bytes": number | bigint;
  };
  "IP_Port_Forward": {
    "dst_ipaddr": string;
    "dst_port": number | bigint;
    "nat_loopback": boolean;
    "os_persist": boolean;
    "protocol": "tcp" | "udp";
    "reason": string | undefined;
    "src_ifname": string;
    "src_port": number | bigint;
    "status": "error" | "success" | undefined;
  };
  "Manager": {
    "connection_mode": "in-band" | "out-of-band" | undefined;
    "external_ids": ReadonlyMap<string, string>;
    "inactivity_probe": number | bigint | undefined;
    "is_connected": boolean;
    "max_backoff": number | bigint | undefined;
    "os_persist": boolean;
    "other_config": ReadonlyMap<string, string>;
    "role": string;
    "status": ReadonlyMap<string, string>;
    "target": string;
  };
  "Node_Config": {
    "key": string;
    "module": string;
    "os_persist": boolean;
    "persist": boolean | undefined;
    "value": string;
  };
  "Node_State": {
    "key": string;
    "module": string;
    "persist": boolean | undefined;
    "value": string;
  };
  "Open_vSwitch": {
    "cur_cfg": number | bigint;
    "db_version": string | undefined;
    "external_ids": ReadonlyMap<string, string>;
    "manager_options": ReadonlyArray<Uuid<"Manager">>;
    "next_cfg": number | bigint;
    "os_persist": boolean;
    "other_config": ReadonlyMap<string, string>;
    "ovs_version": string | undefined;
    "ssl": Uuid<"SSL"> | undefined;
    "statistics": ReadonlyMap<string, string>;
    "system_type": string | undefined;
    "system_version": string | undefined;
  };
  "Openflow_Config": {
    "action": string;
    "bridge": string;
    "os_persist": boolean;
    "priority": number | bigint;
    "rule": string | undefined;
    "table": number | bigint;
    "token": string;
  };
  "Openflow_Local_Tag": {
    "name": string;
    "os_persist": boolean;
    "values": ReadonlyArray<string>;
  };
  "Openflow_State": {
    "bridge": string;
    "openflow_config": Uuid<"Openflow_Config"> | undefined;
    "reason": string | undefined;
    "success": boolean | undefined;
    "token": string;
  };
  "Openflow_Tag": {
    "cloud_value": ReadonlyArray<string>;
    "device_value": ReadonlyArray<string>;
    "name": string;
    "os_persist": boolean;
  };
  "Openflow_Tag_Group": {
    "name": string;
    "os_persist": boolean;
    "tags": ReadonlyArray<string>;
  };
  "Outranked_Rows": {
    "digests": ReadonlyArray<string>;
    "os_persist": boolean;
    "table": string;
  };
  "RBAC_Permission": {
    "authorization": ReadonlyArray<string>;
    "insert_delete": boolean;
    "os_persist": boolean;
    "table": string;
    "update": ReadonlyArray<string>;
  };
  "RBAC_Role": {
    "name": string;
    "os_persist": boolean;
    "permissions": ReadonlyMap<string, Uuid<"RBAC_Permission">>;
  };
  "Router_State": {
    "agent_version": string;
    "board": string;
    "boot_time": number | bigint;
    "certificate_expires": number | bigint | undefined;
    "checkpoint": ReadonlyMap<string, string>;
    "firmware": string;
    "healthy": boolean;
    "hostname": string;
    "last_rollback": ReadonlyMap<string, string>;
    "model": string;
    "problems": ReadonlyArray<string>;
    "schema_version": string;
    "serial": string;
    "wan": ReadonlyMap<string, string>;
  };
  "SSL": {
    "bootstrap_ca_cert": boolean;
    "ca_cert": string;
    "certificate": string;
    "external_ids": ReadonlyMap<string, string>;
    "os_persist": boolean;
    "private_key": string;
  };
  "WAN_Config": {
    "enable": boolean;
    "os_persist": boolean;
    "other_config": ReadonlyMap<string, string>;
    "priority": number | bigint;
    "status": "error" | "success" | undefined;
    "type": "dhcp" | "pppoe" | "static_ipv4" | "vlan";
  };
};
