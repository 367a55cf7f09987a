# Cases that were mined from the sample log, and promoted by a model: they are model-labelled.
name: intent_routing_mined
cases:
- name: missed-calendar-appointment-2fab62
  inputs:
    message: "Add a dentist appointment tonight at 3pm"
  expected_output:
    categories: [calendar]
    agent: calendar_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: 2fab626b1ac0
      seen: 32
- name: missed-calendar-appointments-645a14
  inputs:
    message: "Any appointments on Friday?"
  expected_output:
    categories: [calendar]
    agent: calendar_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: 645a1463a425
      seen: 34
- name: missed-email-inbox-843c24
  inputs:
    message: "Check my inbox please"
  expected_output:
    categories: [email]
    agent: email_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: 843c240be500
      seen: 67
- name: missed-home-degrees-fa9dea
  inputs:
    message: "olly, turn the heating up to 18 degrees"
  expected_output:
    categories: [home]
    agent: home_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: fa9dea306c71
      seen: 26
- name: missed-transport-bus-27c0e0
  inputs:
    message: "Olly, when does the next bus to Oxford leave?"
  expected_output:
    categories: [transport]
    agent: transport_agent
  metadata:
    slices: [missed]
    status: open
    origin:
      signal: routing
      draft: 27c0e0e8d090
      seen: 35
- name: missed-transport-commute-13945d
  inputs:
    message: "How is the traffic on my commute?"
  expected_output:
    categories: [transport]
    agent: transport_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: 13945d30bae6
      seen: 27
- name: missed-weather-temperature-0e1681
  inputs:
    message: "What's the temperature in Oxford?"
  expected_output:
    categories: [weather]
    agent: weather_agent
  metadata:
    slices: [missed]
    status: open
    origin:
      signal: routing
      draft: 0e1681ae9d00
      seen: 47
- name: missed-weather-umbrella-63f87c
  inputs:
    message: "Do I need an umbrella tomorrow?"
  expected_output:
    categories: [weather]
    agent: weather_agent
  metadata:
    slices: [missed]
    status: locked
    origin:
      signal: routing
      draft: 63f87cc562cf
      seen: 32
