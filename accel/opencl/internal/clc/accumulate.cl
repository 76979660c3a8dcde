
// A term is an integer times a power of two. A work-item adds it to a fixed-point number in local
// memory, with the 32-bit atomics that every device has. The work-group has several columns of such
// numbers, so that its work-items seldom meet, and at the end adds them all to the state. There is no
// floating-point arithmetic.

#if FLOAT_BYTES == 8
typedef ulong Bits;
enum { FRACTION_BITS = 52, NOT_FINITE = 0x7ff };
#else
typedef uint Bits;
enum { FRACTION_BITS = 23, NOT_FINITE = 0xff };
#endif

enum {
  MIN_EXPONENT = 1 - NOT_FINITE / 2 - FRACTION_BITS,
  TERM_BITS = FACTORS * (FRACTION_BITS + 1),
  COLUMNS = GROUP_SIZE < 16 ? 1 : 16,
};

// If a number is finite, its magnitude is its significand times 2^(MIN_EXPONENT + scale).
INLINE uint fieldOf(Bits x) { return (uint)(x >> FRACTION_BITS) & NOT_FINITE; }
INLINE uint scaleOf(Bits x) { return max(fieldOf(x), 1u) - 1; }
INLINE Bits fractionOf(Bits x) { return x & (((Bits)1 << FRACTION_BITS) - 1); }
INLINE ulong significandOf(Bits x) { return fractionOf(x) | (Bits)min(fieldOf(x), 1u) << FRACTION_BITS; }
INLINE bool isNaN(Bits x) { return fieldOf(x) == NOT_FINITE && fractionOf(x) != 0; }
INLINE bool isZero(Bits x) { return (Bits)(x << 1) == 0; }

// ADD_TO_WORD adds a number below 2^63 to a word, and leaves in it what carries to the next.
#define ADD_TO_WORD(word, number) \
  if (number != 0) number = (atomic_add(word, (uint)number) + number) >> 32

// addTerm returns the marks of a term, and adds it if it is finite. It ignores y unless there are two factors.
INLINE uint addTerm(local uint (*columns)[WORDS][COLUMNS], Bits x, Bits y) {
  uint sign = (uint)((FACTORS == 2 ? x ^ y : x) >> (8 * FLOAT_BYTES - 1)), marks = (1 - sign) << MARK_POSITIVE;
  if (fieldOf(x) == NOT_FINITE || (FACTORS == 2 && fieldOf(y) == NOT_FINITE)) {
    bool nan = isNaN(x) || (FACTORS == 2 && (isNaN(y) || isZero(x) || isZero(y)));
    return marks | 1 << (nan ? MARK_NAN : MARK_PLUS_INFINITY + sign);
  }
  ulong low = significandOf(x), high = 0;
  uint position = FACTORS * MIN_EXPONENT - UNIT_EXPONENT + scaleOf(x);
  if (FACTORS == 2) {
    high = TERM_BITS > 64 ? mul_hi(low, significandOf(y)) : 0;
    low *= significandOf(y);
    position += scaleOf(y);
  }
  local uint* word = &columns[sign][position / 32][get_local_id(0) % COLUMNS];
  ulong carry = 0;
  EACH(i, (TERM_BITS + 31) / 32) {
    carry += (ulong)(uint)((i < 2 ? low : high) >> i % 2 * 32) << position % 32;
    ADD_TO_WORD(word, carry);
    word += COLUMNS;
  }
  for (; carry != 0; word += COLUMNS) ADD_TO_WORD(word, carry);
  return marks;
}

KERNEL(const Args args) {
  local uint columns[2][WORDS][COLUMNS], marksOfGroup;
  for (uint i = get_local_id(0); i < 2 * WORDS * COLUMNS; i += GROUP_SIZE) ((local uint*)columns)[i] = 0;
  if (get_local_id(0) == 0) marksOfGroup = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint marks = 0;
  SHARE_IN_ROW(i, args.count) {
    marks |= addTerm(columns, AT(Bits, args.x + i * FLOAT_BYTES), FACTORS == 2 ? AT(Bits, args.y + i * FLOAT_BYTES) : 0);
  }
  atomic_or(&marksOfGroup, marks);
  barrier(CLK_LOCAL_MEM_FENCE);

  global State* state = &AT(State, args.state);
  for (uint i = get_local_id(0); i < 2 * WORDS; i += GROUP_SIZE) {
    ulong total = 0;
    for (uint column = 0; column < COLUMNS; column++) total += columns[i / WORDS][i % WORDS][column];
    for (global uint* word = &state->words[i / WORDS][i % WORDS]; total != 0; word++) ADD_TO_WORD(word, total);
  }
  if (get_local_id(0) == 0) atomic_or(&state->marks, marksOfGroup);
}
