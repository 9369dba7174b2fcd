BEGIN TRANSACTION;
CREATE TABLE api_keys (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "api_keys" VALUES('key_9acf11932de7252d',CAST('{"id":"key_9acf11932de7252d","name":"tool","token_sha256":"7d7c5d17fc54356be3bd2123e97642bca75cc909ab77b7e12236c6f775fb0189","targets":["local"],"scopes":["jobs:estimate","jobs:submit","jobs:write","jobs:read","logs:read"],"created_at":1798201688.786005}' AS BLOB));
CREATE TABLE artifacts (
        job_id TEXT NOT NULL,
        number INTEGER NOT NULL,
        document BLOB NOT NULL,
        PRIMARY KEY (job_id, number)
    );
INSERT INTO "artifacts" VALUES('job_af602187b85db7a7',0,CAST('{"number":0,"path":"loss","size_bytes":48,"sha256":"","created_at":1798201686.776,"status":"ready","is_value":true,"is_withdrawn":false}' AS BLOB));
INSERT INTO "artifacts" VALUES('job_af602187b85db7a7',1,CAST('{"number":1,"path":"out.txt","size_bytes":5,"sha256":"d81c55f49c5bb0d36bc11e3966ec4efab66f8dfefbbc1761161ca9d230e5466a","created_at":1798201686.782,"status":"ready","is_value":false,"is_withdrawn":false}' AS BLOB));
INSERT INTO "artifacts" VALUES('job_6e84d68f4d26e0f3',0,CAST('{"number":0,"path":"share","size_bytes":45,"sha256":"","created_at":1798201687.91,"status":"ready","is_value":true,"is_withdrawn":false}' AS BLOB));
CREATE TABLE deliveries (
        job_id TEXT PRIMARY KEY,
        is_pending INTEGER NOT NULL,
        document BLOB NOT NULL
    );
CREATE TABLE diagnostics (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "diagnostics" VALUES('6a047cd49ceeea5d',CAST('{"hostname":"laptop","system":"Linux 6 x86_64","cpu_count":2,"python":{"version":"3.11.7","executable":"python3","has_ipython":true},"gpus":[],"telemetry":{"source":null,"problem":"the kernel lists no AMD GPU; rocm-smi is not installed; amd-smi is not installed"},"has_amd_gpu":false,"has_nvidia_gpu":false,"smi_tools":[],"rocm_version":null,"rocm_smi":"rocm-smi is not installed","docker":{"version":null,"problem":"Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"},"disk":{"free_bytes":64615591936,"total_bytes":270553174016},"gpu_selectors":{},"link":{"kind":"local socket","round_trip_ms":0.8}}' AS BLOB));
CREATE TABLE jobs (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        key_id TEXT,
        status TEXT NOT NULL,
        phase TEXT NOT NULL,
        document BLOB NOT NULL
    );
INSERT INTO "jobs" VALUES(1,'job_af602187b85db7a7','e05b3d78193d4afb847fdb8d42a621ac',NULL,'completed','ended',CAST('{"id":"job_af602187b85db7a7","name":"print(''é'', open(''data.txt'').read()); display({''text/html'': ''<b>hi</b>''}, raw=Tru","workload_type":"batch","notebook":"/somewhere/project","files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"},"created_at":1798201686.0041304,"updated_at":1798201686.7864602,"phase":"ended","status_message":"Completed.","events":[{"type":"phase","time":1798201686.0041304,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798201686.0054128,"phase":"provisioning","message":"Waiting for local to start.","level":"info"},{"type":"phase","time":1798201686.3555834,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"notice","time":1798201686.3611102,"phase":"starting","message":"Synced 1 file.","level":"info"},{"type":"phase","time":1798201686.6511962,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798201686.783765,"phase":"collecting","message":"Collecting 2 results.","level":"info"},{"type":"phase","time":1798201686.7864082,"phase":"ended","message":"Completed.","level":"info"}],"provider":"local","machine_id":"mac_ad79f19b26663a38","machine_name":"local","route_reason":"It is the only machine of that target that fits.","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"estimated_usd":[0.0,0.0],"session_id":"ses_b899aadae37cd9de","session_name":"kept","boot_timeout_s":900.0,"diagnostics_id":"6a047cd49ceeea5d","device":"CPU (no AMD GPU found)","journal_offset":749,"journal_is_complete":true,"runner_started_at":1798201686.645,"run_s":0.137,"artifact_count":1,"artifact_revision":3,"received":["rate"],"outputs":["loss"],"values":{"loss":{"number":0,"size_bytes":48,"preview":"[0.5]"}},"outcome":{"reason":"completed","message":"Completed.","exit_code":0}}' AS BLOB));
INSERT INTO "jobs" VALUES(2,'job_7f199176fdfa4c26',NULL,NULL,'failed','ended',CAST('{"id":"job_7f199176fdfa4c26","name":"n=0","workload_type":"batch","notebook":"/somewhere/project","sweep_id":"sweep_3622fb2ca0bf6ecf","trial":0,"share":1.0,"created_at":1798201686.8229806,"updated_at":1798201687.4846234,"phase":"ended","status_message":"ZeroDivisionError: division by zero","events":[{"type":"phase","time":1798201686.8229806,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798201686.8240886,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798201687.1113553,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798201687.4843771,"phase":"ended","message":"ZeroDivisionError: division by zero","level":"error"}],"provider":"local","machine_id":"mac_ad79f19b26663a38","machine_name":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"diagnostics_id":"6a047cd49ceeea5d","device":"CPU (no AMD GPU found)","journal_offset":962,"journal_is_complete":true,"runner_started_at":1798201687.105,"run_s":0.379,"received":["n"],"outputs":["share"],"outcome":{"reason":"exception","message":"ZeroDivisionError: division by zero","exit_code":1}}' AS BLOB));
INSERT INTO "jobs" VALUES(3,'job_6e84d68f4d26e0f3',NULL,NULL,'completed','ended',CAST('{"id":"job_6e84d68f4d26e0f3","name":"n=2","workload_type":"batch","notebook":"/somewhere/project","sweep_id":"sweep_3622fb2ca0bf6ecf","trial":1,"share":1.0,"created_at":1798201687.4850237,"updated_at":1798201688.0014977,"phase":"ended","status_message":"Completed.","events":[{"type":"phase","time":1798201687.4850237,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798201687.4855096,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798201687.7785616,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798201688.000533,"phase":"collecting","message":"Collecting 1 result.","level":"info"},{"type":"phase","time":1798201688.001408,"phase":"ended","message":"Completed.","level":"info"}],"provider":"local","machine_id":"mac_ad79f19b26663a38","machine_name":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"diagnostics_id":"6a047cd49ceeea5d","device":"CPU (no AMD GPU found)","journal_offset":318,"journal_is_complete":true,"runner_started_at":1798201687.773,"run_s":0.227,"artifact_revision":2,"received":["n"],"outputs":["share"],"values":{"share":{"number":0,"size_bytes":45,"preview":0.5}},"outcome":{"reason":"completed","message":"Completed.","exit_code":0}}' AS BLOB));
INSERT INTO "jobs" VALUES(4,'job_9beee780e7909261','494d6937b3214de285f60ebb971e9d1b',NULL,'failed','ended',CAST('{"id":"job_9beee780e7909261","name":"sh -c echo oops >&2; exit 3","workload_type":"batch","created_at":1798201688.3183992,"updated_at":1798201688.3270082,"phase":"ended","status_message":"The command exited with code 3.","events":[{"type":"phase","time":1798201688.3183992,"phase":"queued","message":"Queued for local.","level":"info"},{"type":"phase","time":1798201688.3191392,"phase":"starting","message":"Starting on local.","level":"info"},{"type":"phase","time":1798201688.3255126,"phase":"running","message":"Running on local: CPU (no AMD GPU found).","level":"info"},{"type":"phase","time":1798201688.3268793,"phase":"ended","message":"The command exited with code 3.","level":"error"}],"provider":"local","machine_id":"mac_ad79f19b26663a38","machine_name":"local","route_reason":"It is the only machine of that target that fits.","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"estimated_usd":[0.0,0.0],"boot_timeout_s":900.0,"diagnostics_id":"6a047cd49ceeea5d","device":"CPU (no AMD GPU found)","journal_offset":249,"journal_is_complete":true,"runner_started_at":1798201688.325,"run_s":0.001,"outcome":{"reason":"exit_code","message":"The command exited with code 3.","exit_code":3}}' AS BLOB));
CREATE TABLE machines (
        id TEXT PRIMARY KEY,
        state TEXT NOT NULL,
        token_sha256 TEXT UNIQUE,
        document BLOB NOT NULL
    );
INSERT INTO "machines" VALUES('mac_ad79f19b26663a38','released',NULL,CAST('{"id":"mac_ad79f19b26663a38","name":"local","provider":"local","state":"released","created_at":1798201686.004521,"expires_at":1798202586.004521,"diagnostics_id":"6a047cd49ceeea5d","diagnostics":{"hostname":"laptop","system":"Linux 6 x86_64","cpu_count":2,"python":{"version":"3.11.7","executable":"python3","has_ipython":true},"gpus":[],"telemetry":{"source":null,"problem":"the kernel lists no AMD GPU; rocm-smi is not installed; amd-smi is not installed"},"has_amd_gpu":false,"has_nvidia_gpu":false,"smi_tools":[],"rocm_version":null,"rocm_smi":"rocm-smi is not installed","docker":{"version":null,"problem":"Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?"},"disk":{"free_bytes":64615591936,"total_bytes":270553174016},"gpu_selectors":{},"link":{"kind":"local socket","round_trip_ms":0.8}},"release_reason":"The local runner was stopped."}' AS BLOB));
CREATE TABLE requests (job_id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "requests" VALUES('job_af602187b85db7a7',CAST('{"code":"# %%junglegrid\nprint(''é'', open(''data.txt'').read()); display({''text/html'': ''<b>hi</b>''}, raw=True)\nopen(''artifacts/out.txt'', ''w'').write(''saved''); loss = [rate]\n","session":"kept","origin":{"notebook":"/somewhere/project","cell_number":3,"kernel":"2ade810955da4ca19a4515e3a500f1e7","tick":5,"python":"python3","gpu_variables":{}},"files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"},"variables":[{"name":"rate","digest":"3c894607b7e8a04a9f11a516baa4238b","size":45,"set_at":3}],"assigns":["loss"],"outputs":["loss"]}' AS BLOB));
INSERT INTO "requests" VALUES('sweep_3622fb2ca0bf6ecf',CAST('{"job":{"code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"2ade810955da4ca19a4515e3a500f1e7","tick":7,"python":"python3","gpu_variables":{}},"assigns":["share"],"outputs":["share"]},"grid":{"n":[{"label":0,"digest":"eb3899921e860ec069e57a60fc1a8512","size":29},{"label":2,"digest":"02b533c1f909baaeeca7e86542e6df51","size":29}]},"parallel":null}' AS BLOB));
INSERT INTO "requests" VALUES('job_7f199176fdfa4c26',CAST('{"name":"n=0","code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"2ade810955da4ca19a4515e3a500f1e7","tick":7,"python":"python3","gpu_variables":{}},"variables":[{"name":"n","digest":"eb3899921e860ec069e57a60fc1a8512","size":29,"is_forced":true}],"assigns":["share"],"outputs":["share"]}' AS BLOB));
INSERT INTO "requests" VALUES('job_6e84d68f4d26e0f3',CAST('{"name":"n=2","code":"# %%junglegrid\nshare = 1 / n\n","origin":{"notebook":"/somewhere/project","cell_number":4,"kernel":"2ade810955da4ca19a4515e3a500f1e7","tick":7,"python":"python3","gpu_variables":{}},"variables":[{"name":"n","digest":"02b533c1f909baaeeca7e86542e6df51","size":29,"is_forced":true}],"assigns":["share"],"outputs":["share"]}' AS BLOB));
INSERT INTO "requests" VALUES('job_9beee780e7909261',CAST('{"command":["sh","-c","echo oops >&2; exit 3"],"origin":{"python":"python3","gpu_variables":{}}}' AS BLOB));
CREATE TABLE sessions (id TEXT PRIMARY KEY, document BLOB NOT NULL);
INSERT INTO "sessions" VALUES('ses_b899aadae37cd9de',CAST('{"id":"ses_b899aadae37cd9de","name":"kept","machine_name":"local","provider":"local","workspace":"owner session kept","is_open":false,"worker_id":"6cbe53e2b9fe7de7","loss_reason":"The local runner was stopped.","variables":{"rate":{"kernel":"2ade810955da4ca19a4515e3a500f1e7","at":5,"digest":"3c894607b7e8a04a9f11a516baa4238b","offered":"3c894607b7e8a04a9f11a516baa4238b"},"__warningregistry__":{"kernel":"2ade810955da4ca19a4515e3a500f1e7","at":5},"loss":{"kernel":"2ade810955da4ca19a4515e3a500f1e7","at":5,"fetched_at":5}},"files":{"data.txt":"1ce2eaaa67399ea80759520f49f283d9"}}' AS BLOB));
CREATE TABLE sweeps (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        key_id TEXT,
        has_ended INTEGER NOT NULL,
        document BLOB NOT NULL
    );
INSERT INTO "sweeps" VALUES(1,'sweep_3622fb2ca0bf6ecf','90605cb911ec4e648b7885d510eea41d',NULL,1,CAST('{"id":"sweep_3622fb2ca0bf6ecf","name":"share = 1 / n","created_at":1798201686.8225179,"notices":["2 trials on local: at most $0.00."],"provider":"local","demand":{},"setup":{"torch_index_url":"https://download.pytorch.org/whl/rocm{rocm}"},"boot_timeout_s":900.0,"machine_ids":["mac_ad79f19b26663a38"],"last_start":1798201687.4851668,"job_ids":["job_7f199176fdfa4c26","job_6e84d68f4d26e0f3"]}' AS BLOB));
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
