//! What connects a coding agent, and the example of a team.

mod hook;
mod mcp;
mod setup;

use crate::support::*;

#[test]
fn the_example_team_finishes_its_plan_though_a_coder_is_killed() {
    let ran = Place::quick().shell(&format!("'{REPOSITORY}/examples/team/run'"));
    let outcomes = lines(&ran.ends(0, "dies in the middle of page.html:form"));
    let results = sorted(outcomes.iter().map(|line| line["result"].as_str().unwrap()));
    let count = |start| results.iter().filter(|result| result.starts_with(start)).count();
    assert_eq!(
        [count("planned"), count("use argon2"), count("wrote"), count("approved")],
        [1, 1, 4, 4]
    );
    assert_eq!(count("wrote page.html:form in attempt 1"), 0, "{results:?}");
    assert!(results.iter().any(|result| result.ends_with("the planner said: use argon2")));
}
