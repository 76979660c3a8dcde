
// Lanes are the N neighbouring elements that one work-item holds in registers.
typedef struct {
  Value at[N];
} NAMED(Lanes);

typedef union {
  DST_WORD words[N * sizeof(Dst) / sizeof(DST_WORD)];
  Dst at[N];
} NAMED(Results);

INLINE NAMED(Lanes) NAMED(load)(ulong source, ulong element) {
  union {
    SRC_WORD words[N * sizeof(Src) / sizeof(SRC_WORD)];
    Src at[N];
  } stored;
  EACH(i, N * sizeof(Src) / sizeof(SRC_WORD)) stored.words[i] = AT(SRC_WORD, source + element * sizeof(Src) + i * sizeof(SRC_WORD));
  NAMED(Lanes) x;
  EACH(i, N) x.at[i] = decode(stored.at[i]);
  return x;
}

INLINE NAMED(Lanes) NAMED(combine)(NAMED(Lanes) x, NAMED(Lanes) y) {
  EACH(i, N) x.at[i] = combine(x.at[i], y.at[i]);
  return x;
}

INLINE NAMED(Results) NAMED(encode)(NAMED(Lanes) x, ulong ranks, ulong factor) {
  NAMED(Results) results;
  EACH(i, N) results.at[i] = encode(x.at[i], ranks, factor);
  return results;
}

INLINE void NAMED(store)(ulong destination, ulong element, NAMED(Results) results) {
  EACH(i, N * sizeof(Dst) / sizeof(DST_WORD)) AT(DST_WORD, destination + element * sizeof(Dst) + i * sizeof(DST_WORD)) = results.words[i];
}
