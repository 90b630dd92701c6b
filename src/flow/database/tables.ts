/** The names of OpenSync's flow tables. @module */

export const CONFIG_TABLE = "Openflow_Config";
export const STATE_TABLE = "Openflow_State";
export const TAG_TABLE = "Openflow_Tag";
export const LOCAL_TAG_TABLE = "Openflow_Local_Tag";
export const GROUP_TABLE = "Openflow_Tag_Group";

export const FLOW_TABLES = [CONFIG_TABLE, STATE_TABLE, TAG_TABLE, LOCAL_TAG_TABLE, GROUP_TABLE];
