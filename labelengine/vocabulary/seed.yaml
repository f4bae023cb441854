# The names that a corpus starts from. To change them, edit a copy of this file and build with
# --set vocabulary.seed=COPY. Letter case, plurals, hyphens and spaces need no entry of their own.

# Countable objects. `aliases` are true synonyms: a model's output is renamed to the entry's name.
# `broader` names the direct hypernym.
things:
  # People
  person: {aliases: [human, human being, man, woman]}
  pedestrian: {broader: person}
  swimmer: {broader: person}
  cyclist: {aliases: [bicyclist, bicycle rider, bike rider], broader: person}
  motorcyclist: {aliases: [motorcycle rider], broader: person}
  horse rider: {aliases: [horseride, equestrian], broader: person}
  wakeboarder: {broader: person}
  surfer: {broader: person}

  # On land
  vehicle: {aliases: [motor vehicle, land vehicle, road vehicle]}
  small vehicle: {broader: vehicle}
  large vehicle: {aliases: [long vehicle, heavy vehicle], broader: vehicle}
  car: {aliases: [automobile, auto, motorcar], broader: small vehicle}
  sedan: {aliases: [saloon car], broader: car}
  hatchback: {broader: car}
  suv: {aliases: [sport utility vehicle], broader: car}
  taxi: {aliases: [taxicab], broader: car}
  van: {aliases: [minivan], broader: small vehicle}
  truck: {aliases: [lorry], broader: large vehicle}
  pickup truck: {aliases: [pickup], broader: truck}
  freight car: {broader: large vehicle}
  bus: {aliases: [coach], broader: large vehicle}
  trailer: {broader: vehicle}
  camper: {aliases: [motorhome, camper van, rv, caravan], broader: vehicle}
  bicycle: {aliases: [bike, pushbike], broader: vehicle}
  motorcycle: {aliases: [motorbike, moto, motor], broader: vehicle}
  scooter: {aliases: [moped, motor scooter], broader: motorcycle}
  tricycle: {aliases: [trike, three-wheeler], broader: vehicle}
  awning tricycle: {aliases: [auto rickshaw, tuk-tuk], broader: tricycle}
  tractor: {broader: vehicle}
  excavator: {aliases: [digger], broader: vehicle}
  bulldozer: {aliases: [dozer], broader: vehicle}
  train: {aliases: [railway vehicle], broader: vehicle}

  # On water
  boat: {aliases: [vessel, watercraft, maritime vessel]}
  ship: {broader: boat}
  sailboat: {aliases: [sailing boat], broader: boat}
  motorboat: {aliases: [speedboat, powerboat], broader: boat}
  yacht: {broader: boat}
  ferry: {broader: ship}
  barge: {broader: boat}
  kayak: {broader: boat}
  canoe: {broader: boat}
  jet ski: {aliases: [personal watercraft], broader: boat}
  surfboard: {}
  paddleboard: {aliases: [sup board, stand-up paddleboard]}
  buoy: {}
  life-saving appliance: {}
  life jacket: {aliases: [life vest], broader: life-saving appliance}
  lifebuoy: {aliases: [life ring], broader: life-saving appliance}

  # In the air
  aircraft: {}
  airplane: {aliases: [plane, fixed-wing aircraft], broader: aircraft}
  airliner: {aliases: [passenger plane], broader: airplane}
  fighter jet: {aliases: [fighter aircraft], broader: airplane}
  helicopter: {broader: aircraft}
  drone: {aliases: [uav, quadcopter, unmanned aerial vehicle], broader: aircraft}
  paraglider: {}

  # Animals and plants
  animal: {}
  cow: {aliases: [cattle], broader: animal}
  sheep: {broader: animal}
  horse: {broader: animal}
  dog: {broader: animal}
  deer: {broader: animal}
  bird: {broader: animal}
  whale: {broader: animal}
  tree: {aliases: [tree crown, treetop]}

  # Buildings and other structures
  building: {}
  house: {aliases: [home, residential house], broader: building}
  shed: {broader: building}
  barn: {broader: building}
  warehouse: {broader: building}
  greenhouse: {aliases: [glasshouse], broader: building}
  tent: {}
  bridge: {}
  overpass: {aliases: [flyover], broader: bridge}
  tower: {}
  pylon: {aliases: [cable tower, transmission tower, electricity pylon], broader: tower}
  chimney: {aliases: [smokestack]}
  wind turbine: {aliases: [windmill]}
  solar panel: {aliases: [photovoltaic panel]}
  storage tank: {}
  shipping container: {aliases: [cargo container, freight container]}
  crane: {}
  pier: {aliases: [jetty, dock]}
  harbor: {aliases: [port]}
  dam: {}
  roundabout: {aliases: [traffic circle]}
  helipad: {aliases: [helicopter pad]}
  stadium: {}
  swimming pool: {aliases: [pool]}
  sports field: {aliases: [playing field, sports ground, sports court]}
  soccer field: {aliases: [soccer ball field, football field, football pitch], broader: sports field}
  baseball field: {aliases: [baseball diamond], broader: sports field}
  tennis court: {broader: sports field}
  basketball court: {broader: sports field}
  running track: {aliases: [ground track field, athletics track], broader: sports field}
  golf course: {aliases: [golf field], broader: sports field}

  # In the street
  obstacle: {}
  traffic light: {aliases: [traffic signal, stoplight], broader: obstacle}
  traffic sign: {aliases: [road sign, street sign], broader: obstacle}
  traffic cone: {broader: obstacle}
  bollard: {broader: obstacle}
  pole: {broader: obstacle}
  street light: {aliases: [street lamp, lamp post, light pole], broader: pole}
  utility pole: {aliases: [power pole, telephone pole], broader: pole}
  billboard: {}
  bench: {broader: obstacle}
  table: {}
  chair: {}
  umbrella: {aliases: [parasol, sunshade]}
  trash can: {aliases: [garbage can, rubbish bin, trash bin, dustbin], broader: obstacle}
  rubbish: {aliases: [litter, trash, garbage, waste]}
  manhole cover: {aliases: [manhole]}
  hay bale: {}

# The three lists below get no box. A name that ends in one of them, such as `dirt road` or
# `car door`, is excluded too, unless it is under `things`.

# Backgrounds, which cannot be counted.
stuff: [
  road, street, highway, lane, intersection, sidewalk, pavement, path, asphalt, concrete, curb,
  crosswalk, road marking, parking lot, parking space, railway track, runway, ground, dirt, soil,
  mud, sand, gravel, rock, beach, grass, lawn, field, farmland, vegetation, foliage, bush, hedge,
  forest, water, sea, ocean, river, lake, wave, foam, snow, ice, sky, cloud, smoke, shadow,
  reflection, mountain, hill, terrain, wall, fence, railing,
]

# Parts of a larger object.
parts: [
  roof, rooftop, window, door, balcony, facade, wheel, tire, windshield, hood, bumper, headlight,
  license plate, mirror, wing, tail, hull, deck, head, face, arm, hand, leg, foot, hair, shirt,
  leaf, branch, part, corner, edge,
]

# Model outputs that name no class.
non_answers: [
  unknown, unrecognized, none, nothing, "null", n/a, "yes", other, object, thing, item, background,
  image, photo, picture, view, scene, landscape, area, surface, texture, pattern, shape, line,
  marking, spot, patch, blur, noise, pixel, rectangle, text,
]
