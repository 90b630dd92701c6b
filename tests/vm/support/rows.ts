// A persistent row, for tests of a router to find again.
export const INSERT = "ovsagent ovsh -q i WAN_Config priority:=7 type:=dhcp os_persist:=true";
export const SELECT = "ovsagent ovsh -r s WAN_Config priority | tr -d ' '";
