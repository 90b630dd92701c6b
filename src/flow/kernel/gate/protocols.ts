/** The protocols that the gate tells apart. Each is also a macro in the C code. @module */

/** 802.1X and WPA's handshake, without which a device cannot join. */
export const ETH_EAPOL = 0x888e;
/** The router's own uplink, where the WAN is a VLAN of the bridge. */
export const ETH_PPPOE_DISCOVERY = 0x8863;
export const ETH_PPPOE_SESSION = 0x8864;
/** The first 32 bits of the MAC addresses of STP, LLDP and the like. */
export const LINK_CONTROL_PREFIX = 0x0180c200;

export const IP_IGMP = 2;

export const DNS_PORT = 53;
export const DNS_OVER_TLS_PORT = 853;
export const DHCP_SERVER_PORT = 67;
export const DHCP_CLIENT_PORT = 68;
export const DHCP6_CLIENT_PORT = 546;
export const DHCP6_SERVER_PORT = 547;

export const MLD_REPORT = 131;
export const MLD_DONE = 132;
export const ROUTER_SOLICIT = 133;
export const ROUTER_ADVERT = 134;
export const MLD2_REPORT = 143;
