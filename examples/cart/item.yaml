# An analytic rubric of 11 categories, after the cart item in "Exploring Data Augmentation and Resampling Strategies
# for Transformer-Based Models to Address Class Imbalance in AI Scoring of Scientific Explanations in NGSS Classroom"
# (NARST 2026). The wording is ours. The study's responses are private: supply your own table, with the columns id,
# text and one for each trait.
id: cart
kind: text
data: responses.csv
prompt: >-
  Two wooden carts, each carrying a negatively charged metal sheet, are held close together by wedges. Say which way
  they go once the wedges are pulled out, and when they come to rest. Give your reasons.
backbone: allenai/scibert_scivocab_uncased

traits:
  # Ideas that a full explanation needs
  direction: {levels: [0, 1], description: Says that the carts go apart}
  like_charges: {levels: [0, 1], description: Gives repulsion between charges of one sign as the cause}
  stopping: {levels: [0, 1], description: "Makes any claim, right or wrong, about the carts slowing or halting"}
  force_and_distance: {levels: [0, 1], description: Ties their halting to a force or field that fades as they part}
  energy_only: {levels: [0, 1], description: Accounts for their halting by energy changing form and leaves force out}
  energy_and_force: {levels: [0, 1], description: Connects stored energy with the repulsion and has both fall with distance}
  # Incomplete or mistaken ideas
  magnetic: {levels: [0, 1], description: Calls the interaction magnetism}
  vague_terms: {levels: [0, 1], description: "Mixes up charge, force and field, or uses them loosely"}
  wrong_law: {levels: [0, 1], description: Has like charges pulling together or the force growing with distance}
  vague_energy: {levels: [0, 1], description: Treats energy as a push or as something that is used up}
  energy_unexplained: {levels: [0, 1], description: Says that stored energy is greatest up close but gives no reason}

# An illustration only: these rules are not the study's, and have not been validated. The first that matches applies.
progression:
  - {level: 3, when: {energy_and_force: 1, wrong_law: 0, magnetic: 0}}
  - {level: 2, when: {energy_and_force: 1}}
  - {level: 2, when: {like_charges: 1, force_and_distance: 1}}
  - {level: 2, when: {energy_only: 1}}
  - {level: 1, when: {like_charges: 1}}
  - {level: 0}
