
INLINE ulong takeDigit(global uint* words) {
  ulong digit = (ulong)words[1] << 32 | words[0];
  words[0] = words[1] = 0;
  return digit;
}

// An exact.Sum is limbs of 128 bits: its digits, the count of terms, and then a count for each mark.
KERNEL(const Args args) {
  global State* state = &AT(State, args.state);
  global ulong2* limbs = &AT(ulong2, args.sum);
  for (uint i = get_local_id(0); i < DIGITS; i += GROUP_SIZE) {
    ulong plus = takeDigit(&state->words[0][2 * i]), minus = takeDigit(&state->words[1][2 * i]);
    limbs[i] = (ulong2)(plus - minus, plus < minus ? ULONG_MAX : 0);
  }
  if (get_local_id(0) != 0) return;
  limbs[DIGITS] = (ulong2)(args.count, 0);
  for (uint mark = 0; mark < MARKS; mark++) limbs[DIGITS + 1 + mark] = (ulong2)(state->marks >> mark & 1, 0);
  state->marks = 0;
}
