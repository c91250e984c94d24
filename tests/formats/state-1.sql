BEGIN TRANSACTION;
CREATE TABLE entries (
        kind TEXT NOT NULL, key TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (kind, key)
    ) WITHOUT ROWID;
INSERT INTO "entries" VALUES('backend','task/old-6ac692dc5a.w.0.0','{"id":"old-6ac692dc5a.w.0.0","node":"n-0","amounts":{"gpu":6000},"gpus":[0,1,2,3,4,5],"ports":[80],"ends_at":null,"exit_code":0,"workload":null}');
INSERT INTO "entries" VALUES('cordon','n-1','{"node":"n-1","closed":true,"drain":false}');
INSERT INTO "entries" VALUES('reservation','n-0','{"run":"big-c814f3c0ad","application":"big","group":"w","node":"n-0","start":1798235605.1410425,"score":0.75,"ask":"big-c814f3c0ad.w","members":["big-c814f3c0ad.w"],"whole":true}');
INSERT INTO "entries" VALUES('server','backend','fake');
CREATE TABLE executors (
        run TEXT NOT NULL, grp TEXT NOT NULL, idx INTEGER NOT NULL,
        state TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (run, grp, idx)
    ) WITHOUT ROWID;
INSERT INTO "executors" VALUES('done-137fadb63f','w',0,'finished','{"run":"done-137fadb63f","group":"w","index":0,"state":"finished","attempts":[{"id":"done-137fadb63f.w.0.0","number":0,"node":"n-0","host":"n-0","gpus":[0],"ports":[],"start":1798235603.109596,"state":"finished","running_since":1798235603.1165361,"end":1798235603.1165361,"exit_code":0,"backend_id":"done-137fadb63f.w.0.0"}]}');
INSERT INTO "executors" VALUES('old-6ac692dc5a','w',0,'running','{"run":"old-6ac692dc5a","group":"w","index":0,"state":"running","attempts":[{"id":"old-6ac692dc5a.w.0.0","number":0,"node":"n-0","host":"n-0","gpus":[0,1,2,3,4,5],"ports":[["ui",80]],"start":1798235603.1332772,"state":"running","running_since":1798235603.137546,"backend_id":"old-6ac692dc5a.w.0.0"}]}');
CREATE TABLE runs (
        sequence INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        state TEXT NOT NULL, ended REAL, record TEXT NOT NULL
    );
INSERT INTO "runs" VALUES(1,'done-137fadb63f','done','finished',1.79823560311653614048e+09,'{"id":"done-137fadb63f","application":{"name":"done","groups":[{"name":"w","shape":{"resources":[["gpu",1000]],"rules":{}},"count":1,"min":0,"leader":false,"retries":3,"max_runtime":null,"grace_period":30.0,"preemptible":true,"may_preempt":true,"process":{"runs_for":0.0},"labels":{}}],"submit_at":0.0},"sequence":1,"submitted":1798235603.109596,"sizes":{"w":1},"owner":"admin","state":"finished","ended":1798235603.1165361,"fingerprint":"56f7ea0d1cd274f9a478405ae9ad5e231f2f3d4077b16fb6fd4530391add1cfd"}');
INSERT INTO "runs" VALUES(2,'old-6ac692dc5a','old','running',NULL,'{"id":"old-6ac692dc5a","application":{"name":"old","groups":[{"name":"w","shape":{"resources":[["gpu",6000]],"ports":[["ui",0]],"rules":{}},"count":1,"min":0,"leader":false,"retries":3,"max_runtime":null,"grace_period":30.0,"preemptible":true,"may_preempt":true,"process":{"env":{"KEY":"value"}},"labels":{}}],"submit_at":0.0},"sequence":2,"submitted":1798235603.1332772,"sizes":{"w":1},"owner":"admin","state":"running","fingerprint":"4372e7e31fca12e346e5c138273826b05fbb25af5321f2bcb554f847653288ec"}');
INSERT INTO "runs" VALUES(3,'big-c814f3c0ad','big','pending',NULL,'{"id":"big-c814f3c0ad","application":{"name":"big","groups":[{"name":"w","shape":{"resources":[["gpu",8000]],"rules":{}},"count":1,"min":0,"leader":false,"retries":3,"max_runtime":null,"grace_period":30.0,"preemptible":true,"may_preempt":true,"process":{},"labels":{}}],"submit_at":0.0},"sequence":3,"submitted":1798235603.1408362,"sizes":{"w":1},"owner":"admin","fingerprint":"e9f48f6367ab068dde774b284325def5a6b2b021df7e57d8986400ef327f440d"}');
CREATE INDEX runs_by_name ON runs (name, sequence);
CREATE INDEX runs_by_end ON runs (ended);
COMMIT;
PRAGMA user_version = 1;
