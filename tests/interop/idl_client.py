"""Follows table Bridge through Open vSwitch's own IDL, and prints the names at each change.

It answers a bridge whose external_ids ask a question, so that writing is tried too.
"""
import sys

import ovs.db.idl
import ovs.poller

schema_path, remote = sys.argv[1:]
schema = ovs.db.idl.SchemaHelper(schema_path)
schema.register_columns("Bridge", ["name", "external_ids"])
idl = ovs.db.idl.Idl(remote, schema)
idl.cond_change("Bridge", [["name", "!=", "hidden"]])

while True:
    if idl.run() and idl.has_ever_connected():
        bridges = list(idl.tables["Bridge"].rows.values())
        print(" ".join(sorted(bridge.name for bridge in bridges)) + ";", flush=True)
        for bridge in bridges:
            if bridge.external_ids.get("question") == "open":
                transaction = ovs.db.idl.Transaction(idl)
                bridge.verify("external_ids")
                bridge.external_ids = {"question": "answered"}
                print(transaction.commit_block(), flush=True)
    poller = ovs.poller.Poller()
    idl.wait(poller)
    poller.block()
