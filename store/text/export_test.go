package text

var ClockOf = clockOf
