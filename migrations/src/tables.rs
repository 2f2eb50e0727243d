//! The tables. There are no foreign keys, since checking one would lock the parent row in every
//! chunk. Times are milliseconds since 1970 on the database's clock.

use crate::ddl::ColumnType::{BigInt, Document, Identity, Int, Message, Name, Word};
use crate::ddl::Fill::{Optional, Required, Zero};
use crate::ddl::{Index, Table};

/// The tables that each version adds.
pub(crate) const VERSIONS: [&[Table]; rowcall_core::SCHEMA_VERSION as usize] =
    [&[NODES, JOBS, INSTANCES, EXECUTIONS, STEPS, PARTITIONS, SKIPS, EVENTS, LOCKS, SCHEDULES]];

const fn index(name: &'static str, columns: &'static str) -> Index {
    Index { name, columns, unique: false, only: None }
}

const fn unique(name: &'static str, columns: &'static str) -> Index {
    Index { unique: true, ..index(name, columns) }
}

pub(crate) const HISTORY: Table = Table {
    name: "migrations",
    columns: &[("version", Int, Required), ("applied_at", BigInt, Required)],
    primary_key: "version",
    indexes: &[],
};

const NODES: Table = Table {
    name: "nodes",
    columns: &[
        ("id", Identity, Required),
        ("token", BigInt, Required),
        ("name", Name, Required),
        ("status", Word, Required),
        ("slots", Int, Required),
        ("running", Int, Required),
        ("beats", BigInt, Required),
        ("started_at", BigInt, Required),
        ("heartbeat_at", BigInt, Required),
        ("unreachable_after_ms", BigInt, Required),
        ("remove_after_ms", BigInt, Required),
        ("jobs", Document, Optional),
    ],
    primary_key: "",
    indexes: &[unique("token", "token")],
};

const JOBS: Table = Table {
    name: "jobs",
    columns: &[
        ("job_key", Word, Required),
        ("name", Name, Required),
        ("version", Name, Required),
        ("published_at", BigInt, Required),
        ("manifest", Document, Required),
    ],
    primary_key: "job_key",
    indexes: &[index("name", "name")],
};

const INSTANCES: Table = Table {
    name: "instances",
    columns: &[
        ("id", Identity, Required),
        ("identity_key", Word, Required),
        ("job", Name, Required),
        ("generation", Int, Required),
        ("last_ordinal", Int, Required),
        ("version", BigInt, Required),
        ("params", Document, Required),
    ],
    primary_key: "",
    indexes: &[unique("identity", "identity_key")],
};

const EXECUTIONS: Table = Table {
    name: "executions",
    columns: &[
        ("id", Identity, Required),
        ("instance_id", BigInt, Required),
        ("generation", Int, Required),
        ("ordinal", Int, Required),
        ("job", Name, Required),
        ("job_version", Name, Required),
        ("job_key", Word, Required),
        ("status", Word, Required),
        ("master_id", BigInt, Optional),
        ("epoch", BigInt, Required),
        ("created_at", BigInt, Required),
        ("updated_at", BigInt, Required),
        ("started_at", BigInt, Optional),
        ("ended_at", BigInt, Optional),
        ("error", Message, Optional),
        ("params", Document, Required),
    ],
    primary_key: "",
    indexes: &[unique("ordinal", "instance_id, ordinal"), index("status", "status")],
};

const STEPS: Table = Table {
    name: "steps",
    columns: &[
        ("id", Identity, Required),
        ("instance_id", BigInt, Required),
        ("generation", Int, Required),
        ("name", Name, Required),
        ("seq", Int, Required),
        ("signature", Word, Required),
        ("status", Word, Required),
        ("execution_id", BigInt, Optional),
        ("partition_count", Int, Optional),
        ("completed_count", Int, Zero),
        ("read_count", BigInt, Zero),
        ("write_count", BigInt, Zero),
        ("filter_count", BigInt, Zero),
        ("skip_count", BigInt, Zero),
        ("started_at", BigInt, Optional),
        ("split_at", BigInt, Optional),
        ("ended_at", BigInt, Optional),
        ("confined_to", Message, Optional),
        ("error", Message, Optional),
        ("output", Document, Optional),
    ],
    primary_key: "",
    indexes: &[unique("name", "instance_id, generation, name")],
};

pub(crate) const PARTITIONS: Table = Table {
    name: "partitions",
    columns: &[
        ("id", BigInt, Required),
        ("step_id", BigInt, Required),
        ("node_id", BigInt, Optional),
        ("version", BigInt, Zero),
        ("read_count", BigInt, Zero),
        ("write_count", BigInt, Zero),
        ("filter_count", BigInt, Zero),
        ("skip_count", BigInt, Zero),
        ("started_at", BigInt, Optional),
        ("ended_at", BigInt, Optional),
        ("seq", Int, Required),
        ("transferable", Int, Required),
        ("attempt", Int, Zero),
        ("drops", Int, Zero),
        ("progress", Int, Zero),
        ("status", Word, Required),
        ("name", Name, Optional),
        ("error", Message, Optional),
        ("input", Document, Optional),
        ("checkpoint", Document, Optional),
        ("intent", Document, Optional),
        ("output", Document, Optional),
    ],
    primary_key: "id",
    // Every index here costs each claim, so this one serves all questions about live partitions.
    indexes: &[Index {
        only: Some("status IN ('PENDING', 'CLAIMED')"),
        ..index("live", "step_id, status, node_id, seq")
    }],
};

const SKIPS: Table = Table {
    name: "skips",
    columns: &[
        ("id", Identity, Required),
        ("step_id", BigInt, Required),
        ("partition_seq", Int, Required),
        ("phase", Word, Required),
        ("place", Message, Required),
        ("reason", Message, Required),
    ],
    primary_key: "",
    indexes: &[index("step", "step_id, partition_seq, id")],
};

const EVENTS: Table = Table {
    name: "events",
    columns: &[
        ("id", Identity, Required),
        ("created_at", BigInt, Required),
        ("execution_id", BigInt, Optional),
        ("step_id", BigInt, Optional),
        ("node_id", BigInt, Optional),
        ("since_at", BigInt, Optional),
        ("partition_seq", Int, Optional),
        ("kind", Word, Required),
        ("actor", Name, Optional),
        ("detail", Message, Optional),
    ],
    primary_key: "",
    indexes: &[index("execution", "execution_id, created_at")],
};

const LOCKS: Table = Table {
    name: "locks",
    columns: &[
        ("name", Name, Required),
        ("ticket", BigInt, Required),
        ("execution_id", BigInt, Required),
    ],
    primary_key: "name, ticket",
    indexes: &[index("execution", "execution_id")],
};

const SCHEDULES: Table = Table {
    name: "schedules",
    columns: &[
        ("schedule_key", Word, Required),
        ("job", Name, Required),
        ("last_tick", BigInt, Required),
    ],
    primary_key: "schedule_key",
    indexes: &[],
};
