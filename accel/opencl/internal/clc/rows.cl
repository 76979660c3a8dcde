
KERNEL(const Args args) {
  uint row = get_group_id(1) * (3 + args.sources + args.destinations);
  ulong head = args.rows[row], packets = args.rows[row + 1], loose = args.rows[row + 2];
#if LANES > 0
  SHARE_IN_ROW(i, packets) workOfPacket(&args, row + 3, head + i * LANES);
#endif
  SHARE_IN_ROW(i, loose) workOfElement(&args, row + 3, i < head ? i : i + packets * LANES);
}
