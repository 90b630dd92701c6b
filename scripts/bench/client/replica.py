"""What replica.ts does, with Open vSwitch's IDL."""
import sys
import time

import ovs.db.idl
import ovs.poller

schema_path, remote = sys.argv[1:]


class Leases(ovs.db.idl.Idl):
    changes = 0

    def notify(self, event, row, updates=None):
        if event != ovs.db.idl.ROW_UPDATE:
            return
        self.changes += 1
        if self.changes % len(rows) == 0:
            print("changed", self.changes, flush=True)


start = time.monotonic()
schema = ovs.db.idl.SchemaHelper(schema_path)
schema.register_table("DHCP_leased_IP")
idl = Leases(remote, schema)
rows = None
while True:
    idl.run()
    if rows is None and idl.has_ever_connected():
        rows = idl.tables["DHCP_leased_IP"].rows
        print("loaded", len(rows), 1000 * (time.monotonic() - start), flush=True)
    poller = ovs.poller.Poller()
    idl.wait(poller)
    poller.block()
