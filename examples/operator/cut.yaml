# yaml-language-server: $schema=../../schemas/scenario.schema.json
title: A day with a cut between Linz and Amstetten
duration_s: 86400
required_share: 0.999
events:
  - {at_s: 1800, for_s: 28800, link: west-3, set: {fault: fibre-cut}}
