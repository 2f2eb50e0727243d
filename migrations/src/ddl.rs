//! From the description of a table to the statements that create it.

/// The kinds of column that the tables use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    /// The primary key, numbered by the database, which never gives a number twice. The dialect's
    /// type says `PRIMARY KEY` itself.
    Identity,
    /// A signed integer of 64 bits.
    BigInt,
    /// A signed integer of 32 bits.
    Int,
    /// ASCII of at most 64 bytes.
    Word,
    /// UTF-8 of at most 255 bytes, compared byte for byte.
    Name,
    /// UTF-8 of at most 4,000 bytes.
    Message,
    /// UTF-8 of up to several megabytes, never compared.
    Document,
}

/// How a database writes DDL.
pub trait Ddl {
    /// Its type for a kind of column. The default is SQLite's.
    fn column_type(&self, column: ColumnType) -> &'static str {
        match column {
            ColumnType::Identity => "INTEGER PRIMARY KEY AUTOINCREMENT",
            ColumnType::BigInt | ColumnType::Int => "INTEGER",
            _ => "TEXT",
        }
    }

    /// What follows the closing parenthesis of `CREATE TABLE`.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// What follows the primary key of a table whose rows are each updated a few times.
    fn busy_key_options(&self) -> &'static str {
        ""
    }

    /// Whether its planner uses an index that has a `WHERE` clause.
    fn partial_indexes(&self) -> bool {
        false
    }
}

pub(crate) struct Table {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static [(&'static str, ColumnType, Fill)],
    /// Empty if a column is an identity.
    pub(crate) primary_key: &'static str,
    pub(crate) indexes: &'static [Index],
}

#[derive(Clone, Copy)]
pub(crate) enum Fill {
    Required,
    Optional,
    Zero,
}

pub(crate) struct Index {
    pub(crate) name: &'static str,
    pub(crate) columns: &'static str,
    pub(crate) unique: bool,
    /// The only rows that it is ever asked about.
    pub(crate) only: Option<&'static str>,
}

/// No name is a reserved word or needs quotes on any database.
pub(crate) fn create(dialect: &impl Ddl, prefix: &str, table: &Table) -> Vec<String> {
    let name = format!("{prefix}{}", table.name);
    let column = |(column, kind, fill): &(&str, ColumnType, Fill)| {
        let constraint = match (kind, fill) {
            (ColumnType::Identity, _) | (_, Fill::Optional) => "",
            (_, Fill::Required) => " NOT NULL",
            (_, Fill::Zero) => " DEFAULT 0 NOT NULL",
        };
        format!("{column} {}{constraint}", dialect.column_type(*kind))
    };
    let mut lines: Vec<String> = table.columns.iter().map(column).collect();
    if !table.primary_key.is_empty() {
        let options = if table.name == crate::tables::PARTITIONS.name {
            dialect.busy_key_options()
        } else {
            ""
        };
        lines.push(format!("PRIMARY KEY ({}){options}", table.primary_key));
    }
    let (lines, options) = (lines.join(",\n    "), dialect.table_options());
    let index = |Index { name: index, columns, unique, only }: &Index| {
        let unique = if *unique { "UNIQUE " } else { "" };
        let only = only.filter(|_| dialect.partial_indexes());
        let only = only.map(|rows| format!(" WHERE {rows}")).unwrap_or_default();
        format!("CREATE {unique}INDEX {name}_{index} ON {name} ({columns}){only}")
    };
    let table_itself = format!("CREATE TABLE {name} (\n    {lines}\n){options}");
    [table_itself].into_iter().chain(table.indexes.iter().map(index)).collect()
}
