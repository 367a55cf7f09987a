# Routing cases for the sample assistant. Written for this project, and model-labelled.
name: intent_routing
cases:
- name: email-1
  inputs: {message: "Check my inbox"}
  expected_output: {categories: [email], agent: email_agent}
  metadata: {tier: T1}
- name: email-2
  inputs: {message: "Email the landlord about the boiler"}
  expected_output: {categories: [email], agent: email_agent}
  metadata: {tier: T1}
- name: email-3
  inputs: {message: "Anything unread from the bank?"}
  expected_output: {categories: [email], agent: email_agent}
  metadata: {tier: T1}
- name: email-4
  inputs: {message: "Reply to the last message and say thanks"}
  expected_output: {categories: [email], agent: email_agent}
  metadata: {tier: T1}
- name: calendar-1
  inputs: {message: "What's on my calendar tomorrow?"}
  expected_output: {categories: [calendar], agent: calendar_agent}
  metadata: {tier: T1}
- name: calendar-2
  inputs: {message: "Schedule a call for Friday at ten"}
  expected_output: {categories: [calendar], agent: calendar_agent}
  metadata: {tier: T1}
- name: calendar-3
  inputs: {message: "Remind me to water the plants"}
  expected_output: {categories: [calendar], agent: calendar_agent}
  metadata: {tier: T1}
- name: calendar-4
  inputs: {message: "Move my dentist appointment to next week"}
  expected_output: {categories: [calendar], agent: calendar_agent}
  metadata: {tier: T1}
- name: weather-1
  inputs: {message: "What's the weather in Lisbon?"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T1}
- name: weather-2
  inputs: {message: "Will it rain this afternoon?"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T1}
- name: weather-3
  inputs: {message: "Do I need an umbrella?"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T1}
- name: weather-4
  inputs: {message: "Is snow forecast for the weekend?"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T1}
- name: transport-1
  inputs: {message: "Get me a taxi to the station"}
  expected_output: {categories: [transport], agent: transport_agent}
  metadata: {tier: T1}
- name: transport-2
  inputs: {message: "How bad is the traffic?"}
  expected_output: {categories: [transport], agent: transport_agent}
  metadata: {tier: T1}
- name: transport-3
  inputs: {message: "How long is my commute today?"}
  expected_output: {categories: [transport], agent: transport_agent}
  metadata: {tier: T1}
- name: transport-4
  inputs: {message: "Call a cab for six"}
  expected_output: {categories: [transport], agent: transport_agent}
  metadata: {tier: T1}
- name: music-1
  inputs: {message: "Play some jazz"}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T1}
- name: music-2
  inputs: {message: "Skip this song"}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T1}
- name: music-3
  inputs: {message: Pause}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T1}
- name: music-4
  inputs: {message: "Resume my podcast"}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T1}
- name: home-1
  inputs: {message: "lights off"}
  expected_output: {categories: [home], agent: home_agent}
  metadata: {tier: T1}
- name: home-2
  inputs: {message: "Dim the bedroom lamp"}
  expected_output: {categories: [home], agent: home_agent}
  metadata: {tier: T1}
- name: home-3
  inputs: {message: "Set the thermostat to 20"}
  expected_output: {categories: [home], agent: home_agent}
  metadata: {tier: T1}
- name: home-4
  inputs: {message: "Start the vacuum"}
  expected_output: {categories: [home], agent: home_agent}
  metadata: {tier: T1}
- name: shopping-1
  inputs: {message: "Add eggs to my shopping list"}
  expected_output: {categories: [shopping], agent: shopping_agent}
  metadata: {tier: T1}
- name: shopping-2
  inputs: {message: "We need to buy coffee"}
  expected_output: {categories: [shopping], agent: shopping_agent}
  metadata: {tier: T1}
- name: shopping-3
  inputs: {message: "What groceries do we need?"}
  expected_output: {categories: [shopping], agent: shopping_agent}
  metadata: {tier: T1}
- name: code-1
  inputs: {message: "Is the build green?"}
  expected_output: {categories: [code], agent: code_agent}
  metadata: {tier: T1}
- name: code-2
  inputs: {message: "Any pull requests for me?"}
  expected_output: {categories: [code], agent: code_agent}
  metadata: {tier: T1}
- name: code-3
  inputs: {message: "Deploy the staging branch"}
  expected_output: {categories: [code], agent: code_agent}
  metadata: {tier: T1}
- name: calendar-email-1
  inputs: {message: "Email the team the notes from today's meeting"}
  expected_output: {categories: [calendar, email], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: calendar-weather-1
  inputs: {message: "Will it be sunny during my meeting?"}
  expected_output: {categories: [calendar, weather], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: home-music-1
  inputs: {message: "Dim the lights and play something calm"}
  expected_output: {categories: [home, music], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: calendar-shopping-1
  inputs: {message: "Remind me to buy flowers"}
  expected_output: {categories: [calendar, shopping], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: transport-weather-1
  inputs: {message: "If there is snow, book me a taxi"}
  expected_output: {categories: [transport, weather], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: code-email-1
  inputs: {message: "Email me when the build finishes"}
  expected_output: {categories: [code, email], agent: full_agent}
  metadata: {tier: T2, slices: [multi]}
- name: nothing-1
  inputs: {message: "Tell me a joke"}
  expected_output: {categories: [], agent: full_agent}
  metadata: {tier: T2}
- name: nothing-2
  inputs: {message: "Good morning"}
  expected_output: {categories: [], agent: full_agent}
  metadata: {tier: T2}
- name: nothing-3
  inputs: {message: "What is twelve times nine?"}
  expected_output: {categories: [], agent: full_agent}
  metadata: {tier: T2}
- name: context-1
  inputs: {message: "And tomorrow?", context: [weather]}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T3}
- name: context-2
  inputs: {message: "Move it to four", context: [calendar]}
  expected_output: {categories: [calendar], agent: calendar_agent}
  metadata: {tier: T3}
- name: context-3
  inputs: {message: "Now play the next album", context: [email]}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T3}
- name: context-4
  inputs: {message: "Thanks, goodbye", context: [home]}
  expected_output: {categories: [], agent: full_agent}
  metadata: {tier: T3}
- name: email-5
  inputs: {message: "CHECK MY INBOX!!!"}
  expected_output: {categories: [email], agent: email_agent}
  metadata: {tier: T5}
- name: weather-5
  inputs: {message: "wether or not, give me the forecast"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T5}
- name: music-5
  inputs: {message: "\U0001F3B5 play disco \U0001F3B5"}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T5}
- name: semantic-1
  inputs: {message: "Should I wear a jacket this evening?"}
  expected_output: {categories: [weather], agent: weather_agent}
  metadata: {tier: T5, semantic: true}
- name: semantic-2
  inputs: {message: "Let me hear some Mozart"}
  expected_output: {categories: [music], agent: music_agent}
  metadata: {tier: T5, semantic: true}
- name: semantic-3
  inputs: {message: "We have run out of butter"}
  expected_output: {categories: [shopping], agent: shopping_agent}
  metadata: {tier: T5, semantic: true}
- name: semantic-4
  inputs: {message: "Find me a ride downtown"}
  expected_output: {categories: [transport], agent: transport_agent}
  metadata: {tier: T5, semantic: true}
- name: semantic-5
  inputs: {message: "Are the unit tests failing on my branch?"}
  expected_output: {categories: [code], agent: code_agent}
  metadata: {tier: T5, semantic: true}
