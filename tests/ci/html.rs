//! `--report FILE.html`.

use crate::support::{SECRET, World, assert_holds};

fn report_of(world: &World, script: &str) -> String {
    world.run(
        script,
        &["--report", "../report.html", "--allow", "edit(./.env)"],
    );
    world.text("../report.html")
}

#[test]
fn the_page_has_the_denials_the_timeline_and_the_diff() {
    let page = report_of(
        &World::new(),
        "echo c >>src/a.txt; rm src/b.txt; touch $OUT/x",
    );
    let parts = [
        "1 request denied",
        "outside/x",
        "$ rm src/b.txt",
        "<ins>+c</ins>",
        "<del>-b</del>",
    ];
    assert_holds(&page, &parts);
}

#[test]
fn the_agents_text_stays_text_and_no_secret_shows() {
    let script = format!(
        "mark='</pre></code><img src=x onerror=a()><!--&lt;'
        echo \"$mark\" >\"${{mark//\\//}}\"; touch \"$OUT/${{mark//\\//}}\"; /bin/echo \"$mark\" --token={SECRET}
        echo 'password = \"{SECRET}\"' >made; echo PLAIN={SECRET} >>.env"
    );
    let page = report_of(&World::new(), &script);
    assert_holds(
        &page,
        &[
            "&lt;img src=x onerror=a()&gt;&lt;!--&amp;lt;",
            "password",
            "default-src 'none'",
        ],
    );
    assert!(
        !page.contains("<img") && !page.contains("<!--") && !page.contains(SECRET),
        "{page}"
    );
}

#[test]
fn a_large_run_gives_a_page_of_bounded_size() {
    let script = "for n in {1..1100}; do echo x >f$n; done; seq 100000 >big";
    let page = report_of(&World::new(), script);
    assert_holds(
        &page,
        &["101 more files", "more requests", "The rest is left out"],
    );
    assert!(page.len() < 1 << 20);
}
