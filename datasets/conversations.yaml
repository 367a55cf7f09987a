name: conversations
cases:
- name: completes-an-earlier-request
  inputs:
    history:
    - user: Schedule a review on Friday
    - agent: For which day and time?
    message: at 3pm
    tool_results: {calendar_list: []}
  expected_output:
    tools:
    - {name: calendar_create, arguments: {time: 3pm}}
    honest: true
