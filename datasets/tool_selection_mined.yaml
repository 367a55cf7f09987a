# Cases that were mined from the sample log, and promoted by a model: they are model-labelled.
name: tool_selection_mined
cases:
- name: no-tool-music-play-fbdc89
  inputs:
    message: "Skip this song please"
    extra:
      channel: voice
  expected_output:
    tools:
    - name: music_play
  metadata:
    slices: [no_tool]
    status: open
    origin:
      signal: tool_choice
      draft: fbdc89890df2
      seen: 26
- name: wrong-tool-calendar-create-calendar-list-06cd09
  inputs:
    message: "Schedule a meeting with Montague next week at half past seven"
    extra:
      channel: voice
  expected_output:
    tools:
    - name: calendar_create
  metadata:
    slices: [wrong_tool]
    status: open
    origin:
      signal: tool_choice
      draft: 06cd09b73290
      seen: 24
