# What a survey of woodland can show. Fewer classes give the small classifier more confidence.
things:
  tree: {}
  animal: {}
  bird: {broader: animal}
stuff: [grass, ground, rock, road, water, shadow]
parts: [branch]
