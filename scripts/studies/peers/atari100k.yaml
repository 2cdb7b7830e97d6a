# Other methods on Atari100k: the mean final score of each game. `iqm` is over their single runs on all 26 games.
# `compute` is what each method's paper states, as others quote it. It is left out where we found no such figure.
task_sets:
  untuned games: [
    alien, amidar, asterix, battle_zone, chopper_command, crazy_climber, demon_attack, freeway, frostbite, gopher,
    hero, krull, kung_fu_master, private_eye, road_runner, up_n_down]
DreamerV3 (2023 file):
  source: The score file of danijar/dreamerv3 at commit 423291a. Colour, and no use of lives
  iqm: 0.50
  steps: 1e5
  scores: {
    alien: 1095.8, amidar: 142.9, assault: 638.0, asterix: 982.8, bank_heist: 617.8, battle_zone: 12800.0,
    boxing: 67.8, breakout: 18.9, chopper_command: 420.0, crazy_climber: 71620.0, demon_attack: 545.0, freeway: 0.0,
    frostbite: 1108.4, gopher: 5828.7, hero: 10964.7, jamesbond: 510.0, kangaroo: 3550.0, krull: 8012.0,
    kung_fu_master: 29420.0, ms_pacman: 1388.5, pong: 18.5, private_eye: 1124.0, qbert: 3117.9, road_runner: 14036.7,
    seaquest: 582.0, up_n_down: 9234.0}
DreamerV3 (later file):
  source: The later score file of danijar/dreamerv3, whose code had all 18 actions and may have had sticky actions
  compute: 0.1 days on an A100
  iqm: 0.52
  steps: 1e5
  scores: {
    alien: 1117.7, amidar: 97.5, assault: 683.5, asterix: 1062.0, bank_heist: 397.8, battle_zone: 20300.0,
    boxing: 82.1, breakout: 9.7, chopper_command: 2222.0, crazy_climber: 80060.0, demon_attack: 577.2, freeway: 0.0,
    frostbite: 3377.0, gopher: 2204.0, hero: 13354.2, jamesbond: 540.0, kangaroo: 2643.3, krull: 8171.0,
    kung_fu_master: 25560.0, ms_pacman: 1520.7, pong: -5.0, private_eye: 3237.8, qbert: 2921.4, road_runner: 19230.0,
    seaquest: 962.0, up_n_down: 49456.0}
DrQ(eps):
  source: Second-hand figures. Gray. A lost life ends an episode in training
  steps: 1e5
  scores: {
    alien: 865.2, amidar: 137.8, assault: 579.6, asterix: 763.6, bank_heist: 232.9, battle_zone: 10165.3, boxing: 9.0,
    breakout: 19.8, chopper_command: 844.6, crazy_climber: 21539.0, demon_attack: 1321.5, freeway: 20.3,
    frostbite: 1014.2, gopher: 621.6, hero: 4167.9, jamesbond: 349.1, kangaroo: 1088.4, krull: 4402.1,
    kung_fu_master: 11467.4, ms_pacman: 1218.1, pong: -9.1, private_eye: 3.5, qbert: 1810.7, road_runner: 11211.4,
    seaquest: 352.3, up_n_down: 4324.5}
SPR:
  source: Second-hand figures. Gray. A lost life ends an episode in training
  iqm: 0.34
  steps: 1e5
  scores: {
    alien: 841.9, amidar: 179.7, assault: 565.6, asterix: 962.5, bank_heist: 345.4, battle_zone: 14834.1,
    boxing: 35.7, breakout: 19.6, chopper_command: 946.3, crazy_climber: 36700.5, demon_attack: 517.6, freeway: 19.3,
    frostbite: 1170.7, gopher: 660.6, hero: 5858.6, jamesbond: 366.5, kangaroo: 3617.4, krull: 3681.6,
    kung_fu_master: 14783.2, ms_pacman: 1318.4, pong: -5.4, private_eye: 86.0, qbert: 866.3, road_runner: 12213.1,
    seaquest: 558.1, up_n_down: 10859.2}
TWM:
  source: The score file of jrobine/twm. Gray. A lost life ends an episode in training
  steps: 1e5
  scores: {
    alien: 674.6, amidar: 121.8, assault: 682.6, asterix: 1116.6, bank_heist: 466.7, battle_zone: 5068.0,
    boxing: 77.5, breakout: 20.0, chopper_command: 1697.4, crazy_climber: 71820.4, demon_attack: 350.2, freeway: 24.3,
    frostbite: 1475.6, gopher: 1674.8, hero: 7254.0, jamesbond: 362.4, kangaroo: 1240.0, krull: 6349.2,
    kung_fu_master: 24554.6, ms_pacman: 1588.4, pong: 18.8, private_eye: 86.6, qbert: 3330.8, road_runner: 9109.0,
    seaquest: 774.4, up_n_down: 15981.7}
IRIS:
  source: The score file of eloialonso/iris. Colour. A lost life ends an episode in training
  compute: 3.5 days on an A100
  steps: 1e5
  scores: {
    alien: 420.0, amidar: 143.0, assault: 1524.4, asterix: 853.6, bank_heist: 53.1, battle_zone: 13074.0,
    boxing: 70.1, breakout: 83.7, chopper_command: 1565.0, crazy_climber: 59324.2, demon_attack: 2034.4,
    freeway: 31.1, frostbite: 259.1, gopher: 2236.1, hero: 7037.4, jamesbond: 462.7, kangaroo: 838.2, krull: 6616.4,
    kung_fu_master: 21759.8, ms_pacman: 999.1, pong: 14.6, private_eye: 100.0, qbert: 745.7, road_runner: 9614.6,
    seaquest: 661.3, up_n_down: 3546.2}
STORM:
  source: The score file of weipu-zhang/STORM. Colour. A lost life ends an episode in training
  compute: 4.3 hours on an RTX 3090
  steps: 1e5
  scores: {
    alien: 983.6, amidar: 204.8, assault: 801.0, asterix: 1028.0, bank_heist: 641.2, battle_zone: 13540.0,
    boxing: 79.7, breakout: 15.9, chopper_command: 1888.0, crazy_climber: 66776.0, demon_attack: 164.6, freeway: 0.0,
    frostbite: 1316.0, gopher: 8239.6, hero: 11044.3, jamesbond: 509.0, kangaroo: 4208.0, krull: 8412.6,
    kung_fu_master: 26182.0, ms_pacman: 2673.5, pong: 11.3, private_eye: 7781.0, qbert: 4522.5, road_runner: 17564.0,
    seaquest: 525.2, up_n_down: 7985.0}
DIAMOND:
  source: The score file of eloialonso/diamond. Colour. A lost life ends an episode in training
  compute: 2.9 days on an RTX 4090
  steps: 1e5
  scores: {
    alien: 744.1, amidar: 225.8, assault: 1526.4, asterix: 3698.5, bank_heist: 19.7, battle_zone: 4702.0,
    boxing: 86.9, breakout: 132.5, chopper_command: 1369.8, crazy_climber: 99167.8, demon_attack: 288.1,
    freeway: 33.3, frostbite: 274.1, gopher: 5897.9, hero: 5621.8, jamesbond: 427.4, kangaroo: 5382.2, krull: 8610.1,
    kung_fu_master: 18713.6, ms_pacman: 1958.2, pong: 20.4, private_eye: 114.3, qbert: 4499.3, road_runner: 20673.2,
    seaquest: 551.2, up_n_down: 3856.3}
Simulus:
  source: The score file of leor-c/Simulus. Colour. A lost life ends an episode in training
  iqm: 0.99
  steps: 1e5
  scores: {
    alien: 687.2, amidar: 102.4, assault: 1822.8, asterix: 1369.1, bank_heist: 347.1, battle_zone: 13262.0,
    boxing: 93.5, breakout: 148.9, chopper_command: 3611.6, crazy_climber: 93433.2, demon_attack: 4787.6,
    freeway: 31.9, frostbite: 258.4, gopher: 4363.2, hero: 7466.8, jamesbond: 678.0, kangaroo: 6656.0, krull: 6677.3,
    kung_fu_master: 31705.4, ms_pacman: 1282.7, pong: 19.9, private_eye: 100.0, qbert: 2425.6, road_runner: 24471.8,
    seaquest: 1800.4, up_n_down: 10416.5}
EfficientZero:
  source: Second-hand figures. Colour. A lost life ends an episode in training
  compute: 7 hours on four RTX 3090
  steps: 1e5
  scores: {
    alien: 808.5, amidar: 148.6, assault: 1263.1, asterix: 25557.8, bank_heist: 351.0, battle_zone: 13871.2,
    boxing: 52.7, breakout: 414.1, chopper_command: 1117.3, crazy_climber: 83940.2, demon_attack: 13003.9,
    freeway: 21.8, frostbite: 296.3, gopher: 3260.3, hero: 9315.9, jamesbond: 517.0, kangaroo: 724.1, krull: 5663.3,
    kung_fu_master: 30944.8, ms_pacman: 1281.2, pong: 20.1, private_eye: 96.7, qbert: 13781.9, road_runner: 17751.3,
    seaquest: 1100.2, up_n_down: 17264.2}
BBF:
  source: Second-hand figures. Gray. A lost life ends an episode in training
  iqm: 1.05
  steps: 1e5
  scores: {
    alien: 1173.2, amidar: 244.6, assault: 2098.5, asterix: 3946.1, bank_heist: 732.9, battle_zone: 24459.8,
    boxing: 85.8, breakout: 370.6, chopper_command: 7549.3, crazy_climber: 58431.8, demon_attack: 13341.4,
    freeway: 25.5, frostbite: 2384.8, gopher: 1331.2, hero: 7818.6, jamesbond: 1129.6, kangaroo: 6614.7,
    krull: 8223.4, kung_fu_master: 18991.7, ms_pacman: 2008.3, pong: 16.7, private_eye: 40.5, qbert: 4447.1,
    road_runner: 33426.8, seaquest: 1232.5, up_n_down: 12101.7}
dreamer-tf medium:
  source: Our runs of scripts/studies/atari100k.yaml, with seed 11 first. Colour. A lost life ends an episode in training
  compute: 22 to 41 minutes on one Zen 5 core
  steps: 1e5
  scores: {
    alien: [660.1], amidar: [53.8], assault: [766.8], asterix: [925.0], bank_heist: [225.0], battle_zone: [7890.0],
    boxing: [88.4], breakout: [72.5], chopper_command: [2190.0], crazy_climber: [56837.0], demon_attack: [410.2],
    freeway: [22.2], frostbite: [238.3], gopher: [1131.0], hero: [3374.8], jamesbond: [193.5], kangaroo: [872.0],
    krull: [8454.3], kung_fu_master: [12814.0], ms_pacman: [586.6], pong: [18.9], private_eye: [94.0]}
