BEGIN TRANSACTION;
CREATE TABLE api_keys (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "api_keys" VALUES('key_90c24bfc540158c6',CAST('{"id":"key_90c24bfc540158c6","name":"tool","token_sha256":"4987f3ee35441e69c2c6feaf202d80f39f3a8895481b9bc5bc003aabf4df2c71","targets":["local"],"scopes":["jobs:estimate","jobs:submit","jobs:write","jobs:read","logs:read"],"created_at":1798198606.1323092}' AS BLOB));
CREATE TABLE artifacts (
        job_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        document BLOB NOT NULL,
        PRIMARY KEY (job_id, number)
    );
INSERT INTO "artifacts" VALUES('job_1da6b4e47a06e777',0,CAST('{"number":0,"path":"loss","size_bytes":48,"sha256":"","created_at":1798198598.334,"status":"ready","is_value":true,"is_withdrawn":false}' AS BLOB));
INSERT INTO "artifacts" VALUES('job_1da6b4e47a06e777',1,CAST('{"number":1,"path":"out.txt","size_bytes":5,"sha256":"d81c55f49c5bb0d36bc11e3966ec4efab66f8dfefbbc1761161ca9d230e5466a","created_at":1798198598.343,"status":"ready","is_value":false,"is_withdrawn":false}' AS BLOB));
INSERT INTO "artifacts" VALUES('job_a1e33edfa3aaa9d1',0,CAST('{"number":0,"path":"share","size_bytes":45,"sha256":"","created_at":1798198601.994,"status":"ready","is_value":true,"is_withdrawn":false}' AS BLOB));
CREATE TABLE deliveries (
        job_id TEXT PRIMARY KEY,
        is_pending INTEGER NOT NULL,
        document BLOB NOT NULL
    );
CREATE TABLE diagnostics (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "diagnostics" VALUES('2fc7211f759022ad',CAST('{"hostname":"laptop","system":"Linux 6 x86_64","cpu_count":2,"python":{"version":"3.11.7","executable":"python3","has_ipython":true},"gpus":[],"telemetry":{"source":null,"problem":"the kernel lists no AMD GPU; rocm-smi is not installed; amd-smi is not installed"},"has_amd_gpu":false,"has_nvidia_gpu":false,"smi_tools":[],"rocm_version":null,"rocm_smi":"rocm-smi is not installed","docker":{"version":null,"problem":"Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"},"disk":{"free_bytes":72282419200,"total_bytes":270553174016},"link":{"kind":"local socket","round_trip_ms":5.6}}' AS BLOB));
CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        key_id TEXT,
        status TEXT NOT NULL,
        phase TEXT NOT NULL,
        document BLOB NOT NULL
    );
INSERT INTO "jobs" VALUES(1,'job_1da6b4e47a06e777','4630633fe84f4057ab1fdd203229587b',NULL,'completed','ended',CAST('{"id":"job_1da6b4e47a06e777","name":"print(''é'', open(''data.txt'').read()); display({''text/html'': ''<b>hi</b>''}, raw=Tru","workload_type":"batch","notebook":"/somewhere/project","files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"},"created_at":1798198595.9424682,"updated_at":1798198598.3688529,"phase":"ended","status_message":"Completed.","events":[{"type":"phase","time":1798198595.9424682,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798198595.945444,"phase":"provisioning","message":"Waiting for local to start.","level":"info"},{"type":"phase","time":1798198596.934315,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"notice","time":1798198596.9469337,"phase":"starting","message":"Synced 1 file.","level":"info"},{"type":"phase","time":1798198597.919519,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798198598.3509648,"phase":"collecting","message":"Collecting 2 results.","level":"info"},{"type":"phase","time":1798198598.368809,"phase":"ended","message":"Completed.","level":"info"}],"provider":"local","machine_id":"mac_14d2f144215f34b3","machine_name":"local","route_reason":"It is the only machine of that target that fits.","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"estimated_usd":[0.0,0.0],"session_id":"ses_3ee6a2d1e5b7a394","session_name":"kept","boot_timeout_s":900.0,"diagnostics_id":"2fc7211f759022ad","device":"CPU (no AMD GPU found)","journal_offset":782,"journal_is_complete":true,"runner_started_at":1798198597.904,"run_s":0.439,"artifact_count":1,"artifact_revision":2,"received":["rate"],"outputs":["loss"],"values":{"loss":{"number":0,"size_bytes":48,"preview":"[0.5]"}},"outcome":{"reason":"completed","message":"Completed.","exit_code":0}}' AS BLOB));
INSERT INTO "jobs" VALUES(2,'job_5390e6a9e1dd5004',NULL,NULL,'failed','ended',CAST('{"id":"job_5390e6a9e1dd5004","name":"n=0","workload_type":"batch","notebook":"/somewhere/project","sweep_id":"sweep_92dff6ae2dea3a96","trial":0,"share":1.0,"created_at":1798198598.4709053,"updated_at":1798198600.524237,"phase":"ended","status_message":"ZeroDivisionError: division by zero","events":[{"type":"phase","time":1798198598.4709053,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798198598.4771895,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798198599.3376143,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798198600.5240524,"phase":"ended","message":"ZeroDivisionError: division by zero","level":"error"}],"provider":"local","machine_id":"mac_14d2f144215f34b3","machine_name":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"diagnostics_id":"2fc7211f759022ad","device":"CPU (no AMD GPU found)","journal_offset":962,"journal_is_complete":true,"runner_started_at":1798198599.331,"run_s":1.192,"received":["n"],"outputs":["share"],"outcome":{"reason":"exception","message":"ZeroDivisionError: division by zero","exit_code":1}}' AS BLOB));
INSERT INTO "jobs" VALUES(3,'job_a1e33edfa3aaa9d1',NULL,NULL,'completed','ended',CAST('{"id":"job_a1e33edfa3aaa9d1","name":"n=2","workload_type":"batch","notebook":"/somewhere/project","sweep_id":"sweep_92dff6ae2dea3a96","trial":1,"share":1.0,"created_at":1798198600.5245073,"updated_at":1798198602.6289883,"phase":"ended","status_message":"Completed.","events":[{"type":"phase","time":1798198600.5245073,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798198600.5247962,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798198601.5248232,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798198602.626195,"phase":"collecting","message":"Collecting 1 result.","level":"info"},{"type":"phase","time":1798198602.6288826,"phase":"ended","message":"Completed.","level":"info"}],"provider":"local","machine_id":"mac_14d2f144215f34b3","machine_name":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"diagnostics_id":"2fc7211f759022ad","device":"CPU (no AMD GPU found)","journal_offset":303,"journal_is_complete":true,"runner_started_at":1798198601.511,"run_s":1.112,"artifact_revision":2,"received":["n"],"outputs":["share"],"values":{"share":{"number":0,"size_bytes":45,"preview":0.5}},"outcome":{"reason":"completed","message":"Completed.","exit_code":0}}' AS BLOB));
INSERT INTO "jobs" VALUES(4,'job_dc03eecc57d4826c','dcfb785347fc437e8c8627bc8dbb88dc',NULL,'failed','ended',CAST('{"id":"job_dc03eecc57d4826c","name":"sh -c echo oops >&2; exit 3","workload_type":"batch","created_at":1798198603.8235912,"updated_at":1798198603.875606,"phase":"ended","status_message":"The command exited with code 3.","events":[{"type":"phase","time":1798198603.8235912,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798198603.8341188,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798198603.8673437,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798198603.8754365,"phase":"ended","message":"The command exited with code 3.","level":"error"}],"provider":"local","machine_id":"mac_14d2f144215f34b3","machine_name":"local","route_reason":"It is the only machine of that target that fits.","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"estimated_usd":[0.0,0.0],"boot_timeout_s":900.0,"diagnostics_id":"2fc7211f759022ad","device":"CPU (no AMD GPU found)","journal_offset":249,"journal_is_complete":true,"runner_started_at":1798198603.864,"run_s":0.009,"outcome":{"reason":"exit_code","message":"The command exited with code 3.","exit_code":3}}' AS BLOB));
CREATE TABLE machines (
        id TEXT PRIMARY KEY,
        state TEXT NOT NULL,
        token_sha256 TEXT UNIQUE,
        document BLOB NOT NULL
    );
INSERT INTO "machines" VALUES('mac_14d2f144215f34b3','released',NULL,CAST('{"id":"mac_14d2f144215f34b3","name":"local","provider":"local","state":"released","created_at":1798198595.942798,"expires_at":1798199495.942798,"diagnostics_id":"2fc7211f759022ad","diagnostics":{"hostname":"laptop","system":"Linux 6 x86_64","cpu_count":2,"python":{"version":"3.11.7","executable":"python3","has_ipython":true},"gpus":[],"telemetry":{"source":null,"problem":"the kernel lists no AMD GPU; rocm-smi is not installed; amd-smi is not installed"},"has_amd_gpu":false,"has_nvidia_gpu":false,"smi_tools":[],"rocm_version":null,"rocm_smi":"rocm-smi is not installed","docker":{"version":null,"problem":"Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"},"disk":{"free_bytes":72282419200,"total_bytes":270553174016},"link":{"kind":"local socket","round_trip_ms":5.6}},"release_reason":"The local runner was stopped."}' AS BLOB));
CREATE TABLE requests (job_id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "requests" VALUES('job_1da6b4e47a06e777',CAST('{"code":"# %%junglegrid\nprint(''é'', open(''data.txt'').read()); display({''text/html'': ''<b>hi</b>''}, raw=True)\nopen(''artifacts/out.txt'', ''w'').write(''saved''); loss = [rate]\n","session":"kept","origin":{"notebook":"/somewhere/project","cell_number":3,"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","tick":5,"python":"python3","gpu_variables":{}},"files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"},"variables":[{"name":"rate","digest":"3c894607b7e8a04a9f11a516baa4238b","size":45,"set_at":3}],"assigns":["loss"],"outputs":["loss"]}' AS BLOB));
INSERT INTO "requests" VALUES('sweep_92dff6ae2dea3a96',CAST('{"job":{"code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","tick":7,"python":"python3","gpu_variables":{}},"assigns":["share"],"outputs":["share"]},"grid":{"n":[{"label":0,"digest":"eb3899921e860ec069e57a60fc1a8512","size":29},{"label":2,"digest":"02b533c1f909baaeeca7e86542e6df51","size":29}]},"parallel":null}' AS BLOB));
INSERT INTO "requests" VALUES('job_5390e6a9e1dd5004',CAST('{"name":"n=0","code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","tick":7,"python":"python3","gpu_variables":{}},"variables":[{"name":"n","digest":"eb3899921e860ec069e57a60fc1a8512","size":29,"is_forced":true}],"assigns":["share"],"outputs":["share"]}' AS BLOB));
INSERT INTO "requests" VALUES('job_a1e33edfa3aaa9d1',CAST('{"name":"n=2","code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","tick":7,"python":"python3","gpu_variables":{}},"variables":[{"name":"n","digest":"02b533c1f909baaeeca7e86542e6df51","size":29,"is_forced":true}],"assigns":["share"],"outputs":["share"]}' AS BLOB));
INSERT INTO "requests" VALUES('job_dc03eecc57d4826c',CAST('{"command":["sh","-c","echo oops >&2; exit 3"],"origin":{"python":"python3","gpu_variables":{}}}' AS BLOB));
CREATE TABLE sessions (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "sessions" VALUES('ses_3ee6a2d1e5b7a394',CAST('{"id":"ses_3ee6a2d1e5b7a394","name":"kept","machine_name":"local","provider":"local","workspace":"owner session kept","is_open":false,"worker_id":"4778b8a304750038","loss_reason":"The local runner was stopped.","variables":{"rate":{"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","at":5,"digest":"3c894607b7e8a04a9f11a516baa4238b"},"__warningregistry__":{"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","at":5},"loss":{"kernel":"e57a9f8ccf9a4546845848c1289f8ea0","at":5}},"files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"}}' AS BLOB));
CREATE TABLE sweeps (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        key_id TEXT,
        has_ended INTEGER NOT NULL,
        document BLOB NOT NULL
    );
INSERT INTO "sweeps" VALUES(1,'sweep_92dff6ae2dea3a96','e77589286cd841d290fb2f2581deaf83',NULL,1,CAST('{"id":"sweep_92dff6ae2dea3a96","name":"share = 1 / n","created_at":1798198598.4704754,"notices":["2 trials on local: at most $0.00."],"provider":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"machine_ids":["mac_14d2f144215f34b3"],"job_ids":["job_5390e6a9e1dd5004","job_a1e33edfa3aaa9d1"]}' AS BLOB));
CREATE TABLE uploads (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        key_id TEXT,
        expires_at REAL NOT NULL,
        document BLOB NOT NULL
    );
CREATE INDEX jobs_by_status ON jobs (status, number);
CREATE INDEX jobs_by_key ON jobs (key_id, number) WHERE key_id IS NOT NULL;
CREATE INDEX uploads_by_expiry ON uploads (expires_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',4);
INSERT INTO "sqlite_sequence" VALUES('sweeps',1);
COMMIT;
PRAGMA user_version = 2;
