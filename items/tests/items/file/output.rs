//! What is written, and that it is whole or not there.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, ensure};
use rowcall::{Chunks, Job, Transferable, writer_fn};
use rowcall_items::Record;
use rowcall_items::file::{Published, Rewrite};
use serde_json::{Value as Json, json};

use super::{Folder, assert_refused};

const TYPED: &str = r#"{"id":1,"name":"say \"hi\", <Zoë>","amount":-5.00,"ok":true}
{"id":2,"name":"","amount":null,"ok":false}
"#;

async fn convert(jsonl: &str, name: &str, options: Json) -> Result<(Vec<u8>, Published), String> {
    let folder = Folder::new();
    folder.write("in.jsonl", jsonl);
    let rewrite = Rewrite::new(
        folder.input("in.jsonl", json!({"slices": 2, "allow_empty": true})),
        folder.output(name, options),
    );
    let published = folder.rewrite("convert", rewrite).await?;
    Ok((std::fs::read(folder.path(name)).unwrap(), published))
}

async fn text(jsonl: &str, name: &str, options: Json) -> String {
    String::from_utf8(convert(jsonl, name, options).await.unwrap().0).unwrap()
}

#[tokio::test]
async fn csv_follows_rfc_4180_and_tells_null_from_empty_text() {
    let expected =
        "id,name,amount,ok\r\n1,\"say \"\"hi\"\", <Zoë>\",-5.00,true\r\n2,\"\",,false\r\n";
    assert_eq!(text(TYPED, "out.csv", json!({})).await, expected);
    let options = json!({"separator": ";", "decimal_comma": true, "bom": true, "line_ending": "lf", "columns": ["amount", "ID"]});
    assert_eq!(text(TYPED, "out.csv", options).await, "\u{feff}amount;ID\n-5,00;1\n;2\n");
}

#[tokio::test]
async fn json_and_xml_keep_digits_and_nulls() {
    assert_eq!(text(TYPED, "out.jsonl", json!({})).await, TYPED);
    assert_eq!(
        text(TYPED, "out.json", json!({})).await,
        format!("[\n{}\n]\n", TYPED.trim().replace('\n', ",\n"))
    );
    assert_eq!(text("", "out.json", json!({})).await, "[\n]\n");
    let xml = text(TYPED, "out.xml", json!({"root": "payments", "record": "payment"})).await;
    assert!(
        xml.contains(
            "<payment><id>1</id><name>say \"hi\", &lt;Zoë&gt;</name><amount>-5.00</amount>"
        ),
        "{xml}"
    );
    assert!(
        xml.ends_with(
            "<name></name><amount xsi:nil=\"true\"/><ok>false</ok></payment>\n</payments>\n"
        ),
        "{xml}"
    );
}

#[tokio::test]
async fn fixed_width_pads_and_carries_control_totals() {
    let fields = json!([{"name": "id", "width": 3}, {"width": 1}, {"name": "ok", "width": 6}, {"name": "amount", "width": 7, "align": "zeros"}]);
    let options = json!({"fields": fields, "control_header": "H{count:4}", "control_trailer": "T{sum:amount:8}"});
    assert_eq!(
        text(TYPED, "out.txt", options).await,
        "H0002\n  1 true  -005.00\n  2 false        \nT-0005.00\n"
    );
}

#[tokio::test]
async fn what_a_format_cannot_hold_is_refused() {
    let narrow = json!({"fields": [{"name": "name", "width": 3}]});
    assert_refused(
        convert(TYPED, "out.txt", narrow).await,
        &["in.jsonl, line 1", "\"name\"", "wider"],
    );
    assert_refused(
        convert(r#"{"a":"\u0001"}"#, "out.xml", json!({})).await,
        &["line 1", "XML cannot hold"],
    );
    let latin = || json!({"encoding": "windows-1252", "header": false});
    assert_refused(convert(r#"{"a":"Ж"}"#, "out.csv", latin()).await, &["line 1", "has no \"Ж\""]);
    assert_eq!(convert(r#"{"a":"ë"}"#, "out.csv", latin()).await.unwrap().0, b"\xeb\r\n");
}

#[tokio::test]
async fn formulas_stay_text_and_numbers_stay_numbers() {
    let cells =
        ["=1+1", "+1 555", "-2+3", "@SUM(A1)", "\tx", " =1", "-5.00", "+7", "-1e-3", "-", "a=b"];
    let jsonl: String = cells.iter().map(|cell| format!("{}\n", json!({"=a": cell}))).collect();
    let (bytes, published) =
        convert(&jsonl, "out.csv", json!({"line_ending": "lf"})).await.unwrap();
    assert_eq!(
        String::from_utf8(bytes).unwrap(),
        "'=a\n'=1+1\n'+1 555\n'-2+3\n'@SUM(A1)\n\"'\tx\"\n' =1\n-5.00\n+7\n-1e-3\n-\na=b\n"
    );
    assert_eq!(published.marked, 7);
    let (bytes, published) = convert(&jsonl, "out.csv", json!({"exact": true})).await.unwrap();
    assert!(bytes.starts_with(b"=a\r\n=1+1\r\n") && published.marked == 0);
}

/// Each third chunk reaches its segment and then fails to commit, and publishing fails once after its rename.
fn crashing(folder: &Folder, name: &str, options: Json) -> Job {
    let (input, output) =
        (folder.input("in.csv", json!({"slices": 3})), folder.output(name, options));
    let (chunks, publishings) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let mut job = Job::builder(format!("crashing {name}"));
    let (to_split, to_publish) = (input.clone(), output.clone());
    let written = job
        .step("write", Transferable)
        .partitioned(move |_| Ok(to_split.clone()))
        .chunks(move |_, slice| {
            let chunks = chunks.clone();
            let crash = writer_fn(move |_, records: Vec<Record>| {
                let survives = records.len() < 7 || chunks.fetch_add(1, Ordering::SeqCst) % 3 != 2;
                async move {
                    assert!(survives, "a crash before the commit");
                    Ok(())
                }
            });
            Ok(Chunks::read(input.reader(slice)).size(7).write((output.writer(), crash)))
        });
    let written = written.sum();
    job.step("publish", Transferable).task(move |cx| {
        let (output, publishings) = (to_publish.clone(), publishings.clone());
        async move {
            output.publish(&cx.untyped(), cx.output(written)?.0).await?;
            ensure!(publishings.fetch_add(1, Ordering::SeqCst) > 0, "a crash after the rename");
            Ok(())
        }
    });
    job.build().unwrap()
}

#[tokio::test]
async fn after_crashes_the_file_is_byte_for_byte_a_clean_run_s() {
    let folder = Folder::new();
    let rows: String = (0..70).map(|n| format!("{n},\"line\n{}\"\n", n % 9)).collect();
    folder.write("in.csv", format!("id,note\n{rows}"));
    let totals = json!({"control_trailer": "END,{count},{sum:id}"});
    for (name, options) in
        [("a.csv", totals), ("b.json.gz", json!({})), ("c.xml", json!({"sort_by": ["note"]}))]
    {
        let (clean, crashed) = (format!("clean/{name}"), format!("crashed/{name}"));
        let rewrite =
            Rewrite::new(folder.input("in.csv", json!({})), folder.output(&clean, options.clone()));
        folder.rewrite(name, rewrite).await.unwrap();
        let (job, mut crashes) = (crashing(&folder, &crashed, options), 0);
        while let Err(message) = folder.run(&job).await {
            assert!(message.contains("a crash") && crashes < 20, "{message}");
            assert_eq!(folder.path(&crashed).exists(), message.contains("after the rename"));
            crashes += 1;
        }
        assert!(crashes >= 2);
        let [clean, crashed] =
            [clean, crashed].map(|name| std::fs::read(folder.path(&name)).unwrap());
        assert_eq!(clean, crashed);
    }
    assert_eq!(folder.names("crashed"), ["a.csv", "b.json.gz", "c.xml"]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_is_replaced_keeps_its_permissions() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    folder.write("in.csv", "id\n");
    let old = folder.write("out.csv", "old");
    std::fs::set_permissions(&old, PermissionsExt::from_mode(0o600)).unwrap();
    let rewrite =
        Rewrite::new(folder.input("in.csv", json!({})), folder.output("out.csv", json!({})));
    folder.rewrite("copy", rewrite).await.unwrap();
    assert_eq!(
        (folder.text("out.csv").as_str(), old.metadata().unwrap().permissions().mode() & 0o777),
        ("id\r\n", 0o600)
    );
}

#[tokio::test]
async fn serde_rows_go_in_and_out() {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Payment {
        day: chrono::NaiveDate,
        cents: Option<i64>,
    }
    let folder = Folder::new();
    folder.write("in.csv", "Cents;Day\n(5);25.03.2026\n;2026-03-26\n");
    let (input, output) =
        (folder.input("in.csv", json!({})), folder.output("out.jsonl", json!({})));
    let (to_split, to_publish) = (input.clone(), output.clone());
    let mut job = Job::builder("typed");
    let slices = job.step("write", Transferable).partitioned(move |_| Ok(to_split.clone()));
    let written = slices
        .chunks(move |_, slice| {
            Ok(Chunks::read(input.reader_of::<Payment>(slice)).write(output.writer()))
        })
        .sum();
    job.step("publish", Transferable).task(move |cx| {
        let output = to_publish.clone();
        async move { output.publish(&cx.untyped(), cx.output(written)?).await }
    });
    folder.run(&job.build().unwrap()).await.unwrap();
    let expected = [r#"{"day":"2026-03-25","cents":-5}"#, r#"{"day":"2026-03-26","cents":null}"#];
    assert!(folder.text("out.jsonl").lines().eq(expected));
}

#[tokio::test]
async fn the_last_step_removes_segments_that_publishing_left() {
    let folder = Folder::new();
    let (output, path) = (folder.output("out/a.csv", json!({})), folder.path("out"));
    let mut job = Job::builder("left");
    let written = job
        .step("write", Transferable)
        .chunks(move |_| Ok(Chunks::from_items([json!({"a": 1})]).write(output.writer())));
    let left = job.step("count", Transferable).task(move |_| {
        std::future::ready(std::fs::read_dir(&path).map(Iterator::count).map_err(Into::into))
    });
    rowcall_items::file::Written::tidy(job.step("tidy", Transferable), written);
    let outcome = folder.run(&job.build().unwrap()).await.unwrap();
    assert_eq!((outcome.output(left).unwrap(), folder.names("out").len()), (1, 0));
}

/// Its first try finds the partition claimed again, as a node does that wakes from a freeze.
#[tokio::test]
async fn a_writer_that_has_lost_its_partition_leaves_nothing() {
    let folder = Folder::new();
    let (output, path) = (folder.output("out/a.csv", json!({})), folder.path("out"));
    let mut job = Job::builder("late");
    let written = job.step("write", Transferable).chunks(move |cx| {
        if cx.attempt() > 1 {
            ensure!(std::fs::read_dir(&path)?.count() == 0, "the first try left its folder");
        }
        let rows = Chunks::from_items([cx.attempt()]).map_async(1, |cx, attempt| async move {
            if attempt == 1 {
                let claim = "UPDATE rowcall_partitions SET attempt = 2, version = version + 1";
                cx.database().dialect().acquire().await?.execute(&claim.into()).await?;
            }
            Ok(json!({"attempt": attempt}))
        });
        Ok(rows.write(output.writer()))
    });
    let outcome = folder.run(&job.build().unwrap()).await.unwrap();
    assert_eq!(outcome.output(written).unwrap().records(), 1);
}
