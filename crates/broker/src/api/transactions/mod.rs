//! The requests about transactions, in the versions from before the newer transaction protocol (KIP-890).

mod admin;
mod producer;

use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest,
    InitProducerIdRequest, ListTransactionsRequest,
};

use super::Api;

pub const APIS: &[Api] = &[
    Api::of::<InitProducerIdRequest>(),
    Api::of::<AddPartitionsToTxnRequest>(),
    Api::of::<AddOffsetsToTxnRequest>(),
    Api::of::<EndTxnRequest>(),
    Api::of::<ListTransactionsRequest>(),
    Api::of::<DescribeTransactionsRequest>(),
];
